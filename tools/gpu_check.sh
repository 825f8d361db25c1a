# shellcheck shell=bash
# Part of ./run: the gpu-check command. docs/operate/cuda.md describes it.

readonly GPU_CHECK_BUNDLE=$ROOT/build/gpu-check.tar.gz
readonly GPU_CHECK_FOLDER=$ROOT/build/gpu-check

# gpu_check_sources COMMAND
gpu_check_sources() {
  "${PYTHON:-python3}" -I "$ROOT/tests/gpu_check/packing/sources.py" "$1" "$ROOT" "$GPU_CHECK_FOLDER"
}

unpack_gpu_check_bundle() {
  rm -rf "$GPU_CHECK_FOLDER"
  tar --no-same-owner -xzf "$GPU_CHECK_BUNDLE" -C "$ROOT/build" ||
    die "cannot unpack $GPU_CHECK_BUNDLE"
}

make_gpu_check_bundle() (
  # Without QUIRE_CUDA_MODULE there is only PTX, which each host would compile.
  local options='QUIRE_BUILD_TESTS QUIRE_WERROR QUIRE_CUDA_MODULE'
  local digests=$ROOT/build/gpu-check-sources.json
  install_developer_packages
  mkdir -p "$ROOT/build"
  # Before the build, so that a file that is edited meanwhile counts as changed.
  gpu_check_sources list >"$digests"
  build release "$options" quire
  has_cuda_module release ||
    die "the bundle needs the CUDA 13 Toolkit, with nvcc and cuBLAS, and NCCL"
  build release "$options" gpu_check
  cd "$ROOT" || exit
  "$VENV/bin/python" -m tests.gpu_check.packing.make_bundle \
    "$(build_folder release)" "$GPU_CHECK_BUNDLE" "$digests"
  unpack_gpu_check_bundle
)

# Unpacks a bundle of the present sources. A checkout that was given its bundle
# installs and builds nothing: its host may have no network, and little time.
prepare_gpu_check_bundle() {
  if [[ ! -f $GPU_CHECK_BUNDLE ]]; then
    make_gpu_check_bundle
    return
  fi
  unpack_gpu_check_bundle
  local changed problem
  changed=$(gpu_check_sources changed) || die "cannot compare the bundle with the sources"
  [[ $changed ]] || return 0
  problem="$GPU_CHECK_BUNDLE was made from other sources: $(wc -l <<<"$changed") changed,"
  problem+=" such as $(sed -n 1,3p <<<"$changed" | paste -sd ' ')"
  if ! has_cuda_module release; then
    rm -rf "$GPU_CHECK_FOLDER"
    die "$problem. This checkout is not set up to build it. Run" \
      "./run gpu-check --bundle where it can be built, and copy the new one here"
  fi
  say "$problem; making it again"
  make_gpu_check_bundle
}

# run_gpu_check --bundle | [FLAG...]
run_gpu_check() {
  if [[ ${1:-} == --bundle ]]; then
    (($# == 1)) || usage_error "--bundle takes no other arguments"
    make_gpu_check_bundle
    return
  fi
  prepare_gpu_check_bundle
  exec "$GPU_CHECK_FOLDER/run" --out "${OUT:-$ROOT/build}" "$@"
}
