# shellcheck shell=bash
# Part of ./run: the test command.

# Runs CTest, and fails on a sanitizer's report from any process, even one whose
# exit status no test looks at.
run_unit_tests() {
  local folder=$1 status=0
  local reports=$folder/sanitizer_reports
  local options=log_path=$reports/report:print_stacktrace=1
  rm -rf "$reports"
  mkdir "$reports"
  ASAN_OPTIONS=$options UBSAN_OPTIONS=$options \
    LSAN_OPTIONS=suppressions=$ROOT/tests/support/lsan.supp:print_suppressions=0 \
    TSAN_OPTIONS=$options:suppressions=$ROOT/tests/support/tsan.supp \
    ctest --test-dir "$folder" --parallel "$(job_count)" --no-tests=error \
    --output-on-failure || status=$?
  # Beside ASan, GCC's UBSan ignores log_path and writes to stderr.
  if grep -rh '' "$reports" ||
    grep -A 20 ': runtime error: ' "$folder/Testing/Temporary/LastTest.log"; then
    die "a sanitizer reported an error"
  fi
  ((status == 0)) || die "unit tests failed"
}

# test_preset PRESET [PYTEST_ARGUMENT...]
test_preset() {
  local preset=$1 folder selection=()
  shift
  folder=$(build_folder "$preset")
  say "testing the $preset build"
  if (($# == 0)); then
    build_strictly "$preset"
    run_unit_tests "$folder"
  else
    build_strictly "$preset" quire quire-scheduler quire-worker \
      example_client quire_attention
    if has_cuda_module "$preset"; then
      build_strictly "$preset" quire_cuda gpu_emulator gpu_check
    fi
  fi
  [[ $preset == release ]] || selection=(-m 'not release_only')
  "$VENV/bin/pytest" --programs="$folder/bin" "${selection[@]}" "$@"
}

# run_tests [PRESET] [PYTEST_ARGUMENT...]
run_tests() {
  local presets=(release asan) preset everything=$(($# == 0))
  if [[ ${1:-} =~ ^(release|asan|tsan)$ ]]; then
    presets=("$1")
    shift
  fi
  cd "$ROOT" || exit
  install_test_tools
  for preset in "${presets[@]}"; do
    test_preset "$preset" "$@"
  done
  if ((everything)); then
    say "fuzzing briefly"
    run_fuzz --quick || die "fuzzing found a fault"
  fi
  say "tests passed: ${presets[*]}"
}
