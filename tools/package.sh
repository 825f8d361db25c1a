# shellcheck shell=bash
# Part of ./run: the package command. docs/operate/deployment.md describes the packages.

# run_package [--cuda]
run_package() {
  [[ $* == '' || $* == --cuda ]] || usage_error "package takes only --cuda"
  command -v dpkg-query >/dev/null ||
    die "packages are made on Debian or Ubuntu; elsewhere, use cmake --install"
  install_packages dpkg-dev file python3
  build release "${1:+QUIRE_CUDA_MODULE}" quire quire-scheduler quire-worker
  if (($# > 0)); then
    has_cuda_module release ||
      die "--cuda needs the CUDA 13 Toolkit, with nvcc and cuBLAS, and NCCL;" \
        "after installing them, run: cmake --preset release"
    build release '' quire_cuda
  fi
  say "making packages"
  rm -rf "$ROOT/build/packages"
  python3 -B "$ROOT/deploy/packages/make_packages.py" "$@" \
    "$(build_folder release)" "$ROOT/build/packages"
}
