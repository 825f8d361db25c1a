# shellcheck shell=bash
# Part of ./run: installs what a command needs from outside the checkout.

# Debian 12 and Ubuntu 24.04 agree on all these names. In "a|b" either will do,
# and "a" is the one to install.
readonly BUILD_PACKAGES=(
  g++ cmake ninja-build ccache mold 'pkgconf|pkg-config' ca-certificates
  # The libraries of cmake/dependencies.cmake.
  libabsl-dev libprotobuf-dev protobuf-compiler libgrpc++-dev
  protobuf-compiler-grpc libfmt-dev libspdlog-dev nlohmann-json3-dev
  libcli11-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev' libssl-dev libhwy-dev
  libpcre2-dev libutf8proc-dev libgloo-dev prometheus-cpp-dev libedit-dev
  libxxhash-dev libnghttp2-dev zlib1g-dev
  'libboost1.81-dev|libboost1.83-dev'
  # Fetches llguidance for cmake/llguidance.cmake.
  python3-pip
)
# What configuring the tests and the GPU emulator needs as well.
readonly TEST_PACKAGES=(
  libgtest-dev libgmock-dev libbenchmark-dev libopenblas-serial-dev
)
readonly VENV=$ROOT/build/venv
# Programs that only tests and lint use. Clones share them.
readonly TOOL_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/quire/tools

# Prints those of the given packages that are not installed.
missing_packages() {
  local installed choices
  installed=$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' |
    sed -n 's/ installed$//p')
  for choices in "$@"; do
    grep -qxF "${choices//|/$'\n'}" <<<"$installed" || echo "${choices%%|*}"
  done
}

# Installs the packages that building needs, and those given. On a system
# without apt that is left to the user, and CMake names what is missing.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local missing
  mapfile -t missing < <(missing_packages "${BUILD_PACKAGES[@]}" "$@")
  ((${#missing[@]} > 0)) || return 0

  say "installing ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq
    -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  # One unreachable source fails the update, though the others may be enough.
  "${apt[@]}" update </dev/null >&2 || say "apt-get update failed"
  "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" \
    </dev/null >/dev/null || die "could not install ${missing[*]}"
}

# Makes $VENV hold exactly the pinned Python packages.
install_python_packages() {
  local requirements=$ROOT/tools/requirements.txt
  local stamp=$VENV/installed wanted
  # A virtual environment does not survive a move, so its path is in the stamp.
  wanted=$(echo "$VENV" && cat "$requirements")
  [[ -x $VENV/bin/python && -f $stamp && $(<"$stamp") == "$wanted" ]] && return

  say "installing Python packages into $VENV"
  # The distribution's Python is the one that python3-venv serves.
  PATH=/usr/bin:$PATH python3 -m venv --clear "$VENV"
  "$VENV/bin/pip" install --quiet --disable-pip-version-check \
    --requirement "$requirements" >&2
  echo "$wanted" >"$stamp"
}

# Installs what testing and linting share, and the packages given.
install_developer_packages() {
  install_packages "${TEST_PACKAGES[@]}" python3-venv "$@"
  install_python_packages
}

# run_tool NAME [ARGUMENT...]
# Runs tools/NAME.py. A new compiler or library ends the passes that it remembers.
run_tool() {
  local packages versions
  read -ra packages <<<"${BUILD_PACKAGES[*]//|/ } ${TEST_PACKAGES[*]}"
  versions=$(
    exec 2>/dev/null
    dpkg-query -W "${packages[@]}"
    c++ --version
    nvcc --version || true
  )
  QUIRE_TOOLCHAIN=$versions "$VENV/bin/python" "$ROOT/tools/$1.py" "${@:2}"
}

# Only this program, so that what came with it shadows nothing of the system's.
add_to_path() {
  mkdir -p "$ROOT/build/tools"
  ln -sf "$1" "$ROOT/build/tools/"
  PATH=$ROOT/build/tools:$PATH
}

# install_from_conda PROGRAM PACKAGE...
# Puts a program from conda-forge on PATH. That fails if no installer is at
# hand, which under CI is fatal.
install_from_conda() {
  local program=$1 prefix=$TOOL_CACHE/${2/=/-} installer
  shift
  for installer in micromamba mamba conda; do
    [[ ! -x $prefix/bin/$program ]] || break
    command -v "$installer" >/dev/null || continue
    say "installing $* from conda-forge with $installer"
    "$installer" create --quiet --yes --prefix "$prefix" --override-channels \
      --channel conda-forge "$@" </dev/null >&2 || continue
  done
  if [[ -x $prefix/bin/$program ]]; then
    add_to_path "$prefix/bin/$program"
    return
  fi
  local problem="no micromamba, mamba or conda could install $1"
  [[ ${CI:-} != true ]] || die "$problem"
  say "$problem"
  return 1
}

# Unpacks the distribution's Prometheus, since installing it starts a service.
unpack_prometheus() {
  local prefix=$TOOL_CACHE/prometheus package
  if [[ ! -x $prefix/usr/bin/promtool ]]; then
    command -v apt-get >/dev/null || return 0
    say "unpacking Prometheus into $prefix"
    mkdir -p "$prefix"
    # Some distributions package promtool by itself.
    for package in $(apt-cache search --names-only '^(prometheus|promtool)$' |
      cut -d ' ' -f 1); do
      # apt's own user cannot write here, and apt would warn of that.
      (cd "$prefix" &&
        apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package" &&
        dpkg-deb --extract "$package"_*.deb . && rm "$package"_*.deb) >&2
    done
    [[ -x $prefix/usr/bin/promtool ]] ||
      die "could not get Prometheus; try again after apt-get update"
  fi
  add_to_path "$prefix/usr/bin/prometheus"
  add_to_path "$prefix/usr/bin/promtool"
}

install_clang_tidy() {
  # From version 22 it skips system headers, and takes a third of the time.
  install_from_conda clang-tidy clang-tools=22.1 clang-22 ||
    install_packages clang-tidy
}

# What end-to-end tests run beside Quire. Without one, its tests are skipped.
install_test_tools() {
  install_developer_packages iproute2 mount nftables openssl
  command -v promtool >/dev/null || unpack_prometheus
  command -v grpcurl >/dev/null || install_from_conda grpcurl grpcurl || true
  command -v helm >/dev/null || install_from_conda helm kubernetes-helm || true
  install_clang_tidy
}
