# shellcheck shell=bash
# Part of ./run: configures and builds with the presets of CMakePresets.json.

# What a compiler needs for a file that includes gRPC.
readonly BYTES_PER_JOB=$((1200 * 1024 * 1024))

# Prints the first of the given files that can be read, or nothing.
read_first() {
  local file
  for file in "$@"; do
    cat "$file" 2>/dev/null && return
  done
  return 0
}

# How many compilers to run at once: as many as cores, memory and a container's
# limits on either allow, unless CMAKE_BUILD_PARALLEL_LEVEL says.
job_count() {
  local cgroup=/sys/fs/cgroup jobs bytes limit quota period
  jobs=$(nproc)
  read -r quota period < <(read_first $cgroup/cpu.max $cgroup/cpu/cpu.cfs_quota_us) || true
  period=${period:-$(read_first $cgroup/cpu/cpu.cfs_period_us)}
  if [[ $quota =~ ^[0-9]+$ ]] && ((quota < jobs * period)); then
    jobs=$(((quota + period - 1) / period))
  fi

  bytes=$(($(sed -n 's/^MemAvailable: *\([0-9]*\) kB/\1/p' /proc/meminfo) * 1024))
  limit=$(read_first $cgroup/memory.max $cgroup/memory/memory.limit_in_bytes)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  if ((bytes < jobs * BYTES_PER_JOB)); then jobs=$((bytes / BYTES_PER_JOB)); fi
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs > 0 ? jobs : 1))}"
}

build_folder() {
  if [[ $1 == release ]]; then echo "$ROOT/build"; else echo "$ROOT/build/$1"; fi
}

# configure PRESET [OPTION...]
# Makes sure that the preset's folder is configured with these options: NAME for
# on, or NAME=OFF. It leaves the others, so that serving after testing rebuilds
# nothing.
configure() {
  local preset=$1 folder option flags=() changes=() log
  folder=$(build_folder "$preset")
  local cache=$folder/CMakeCache.txt
  for option in "${@:2}"; do
    [[ $option == *=* ]] || option+='=ON'
    flags+=("-D$option")
    grep -qsxF "${option/=/:BOOL=}" "$cache" || changes+=("$option")
  done
  if [[ ! -f $folder/build.ninja ]] ||
    ! grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$ROOT" "$cache"; then
    flags+=(--fresh) # Never configured to the end, or the checkout has moved.
  elif ((${#changes[@]} == 0)); then
    return
  fi

  say "configuring the $preset build"
  log=$(cmake -S "$ROOT" --preset "$preset" "${flags[@]}" 2>&1) ||
    die "CMake failed:"$'\n'"$log"
}

# Copies Ninja's output to stderr, but for what it says when there is no work.
# On a terminal, progress stays on one line.
show_progress() {
  local line erase=''
  [[ -t 2 ]] && erase=$'\r\e[K'
  while IFS= read -r line; do
    case $line in
      'ninja: Entering'* | 'ninja: no work'* | *'Re-checking globbed'*) ;;
      \[[0-9]*/*)
        if [[ $erase ]]; then printf '%s%.78s' "$erase" "$line"; else echo "$line"; fi
        ;;
      *) echo "$erase$line" ;;
    esac
  done >&2
  printf '%s' "$erase" >&2
}

# touch_backdated_sources FOLDER
# Ninja goes by modification times, so it would overlook a file that came with an
# old one since FOLDER's last build, as from `mv` or `tar`. A stale program's
# pass would then be remembered for the new source.
touch_backdated_sources() {
  local stamp=$1/sources.stamp
  if [[ -f $stamp ]]; then
    find "$ROOT"/{CMakeLists.txt,cli,cmake,common,examples,kernels,proto,scheduler,tests,worker} \
      -type f -cnewer "$stamp" ! -newer "$stamp" -exec touch {} + 2>/dev/null || true
  fi
  touch "$stamp"
}

# build PRESET OPTIONS [TARGET...]
# OPTIONS is a list of options for `configure`, separated by spaces.
build() (
  local preset=$1 options folder
  read -ra options <<<"$2"
  folder=$(build_folder "$preset")
  mkdir -p "$folder"
  # Two builds at once in one folder would spoil each other's files.
  exec </dev/null 9>"$folder/run.lock"
  if ! flock --nonblock 9; then
    say "waiting for another build in $folder"
    flock 9
  fi
  touch_backdated_sources "$folder"
  configure "$preset" "${options[@]}"
  NINJA_STATUS='[%f/%t] ' ninja -C "$folder" -j "$(job_count)" "${@:3}" 9>&- |
    show_progress || die "the $preset build failed"
)

# has_cuda_module PRESET
# Whether the preset's folder, as it is configured, can build the CUDA module.
has_cuda_module() {
  ninja -C "$(build_folder "$1")" -t query quire_cuda &>/dev/null
}

# The second file is where WSL shows a GPU.
has_nvidia_driver() {
  [[ -e /dev/nvidiactl || -e /usr/lib/wsl/lib/libcuda.so.1 ]]
}

# The CUDA module takes minutes to compile, so it is built only beside a driver.
build_programs() {
  install_packages
  local cuda=''
  if has_nvidia_driver; then cuda=QUIRE_CUDA_MODULE; fi
  build release "$cuda" quire quire-scheduler quire-worker
  [[ $cuda ]] || return 0
  if has_cuda_module release; then
    build release '' quire_cuda
  else
    say "building without CUDA, which needs the CUDA 13 Toolkit and NCCL;" \
      "after installing them, run: cmake --preset release"
  fi
}

# build_strictly PRESET [TARGET...]
# With the tests, and with warnings as errors.
build_strictly() {
  build "$1" 'QUIRE_BUILD_TESTS QUIRE_WERROR' "${@:2}"
}
