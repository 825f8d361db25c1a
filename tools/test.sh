# shellcheck shell=bash
# Part of ./run: the test command. docs/internals/testing.md says what runs when.

# The suites whose threads share the most, which ./run test also runs under
# ThreadSanitizer.
readonly THREADED_SUITES=(scheduler_{engine,api,http}_test)

make_scratch_folder() {
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
}

# select_tests unit|e2e PRESET ARGUMENT...
select_tests() {
  run_tool select_tests "$1" "$(build_folder "$2")" "${@:3}"
}

# The emulator needs only PTX, which compiles in a quarter of the time. Beside a
# driver the module stays whole, for the host's own devices.
quick_cuda_option() {
  if has_nvidia_driver; then echo QUIRE_CUDA_MODULE; else echo QUIRE_CUDA_MODULE=OFF; fi
}

# configure_tests PRESET [OPTION]
# Brings the list of the preset's tests up to date, and builds nothing.
configure_tests() {
  if [[ $1 == fuzz ]]; then
    install_fuzz_tools
    build fuzz '' build.ninja
  else
    build "$1" "QUIRE_BUILD_TESTS QUIRE_WERROR ${2:-}" build.ninja
  fi
  if [[ $1 == release && ${CI:-} == true ]] && ! has_cuda_module release; then
    die "under CI=true every test must run, and CUDA's need the CUDA 13 Toolkit and NCCL"
  fi
}

# build_planned PRESET
# Builds the targets on the lines that select_tests has put in $SCRATCH/plan.
build_planned() {
  local targets
  mapfile -t targets < <(cut -d ' ' -f 3- "$SCRATCH/plan" | tr ' ' '\n' | sort -u)
  build "$1" '' "${targets[@]}"
}

# run_ctest PRESET NAMES [FLAG...]
# NAMES is a regular expression. Ends the script on a sanitizer's report from any
# process, even one whose exit status no test looks at.
run_ctest() {
  local folder status=0 reports=$SCRATCH/sanitizer_reports
  local options=log_path=$reports/report:print_stacktrace=1
  folder=$(build_folder "$1")
  mkdir -p "$reports"
  ASAN_OPTIONS=$options UBSAN_OPTIONS=$options \
    LSAN_OPTIONS=suppressions=$ROOT/tests/support/lsan.supp:print_suppressions=0 \
    TSAN_OPTIONS=$options:suppressions=$ROOT/tests/support/tsan.supp \
    ctest --test-dir "$folder" --tests-regex "^($2)$" --no-tests=error \
    --output-on-failure --no-label-summary "${@:3}" || status=$?
  # Beside ASan, GCC's UBSan ignores log_path and writes to stderr.
  if grep -rh '' "$reports" ||
    grep -A 20 ': runtime error: ' "$folder/Testing/Temporary/LastTest.log"; then
    die "a sanitizer reported an error"
  fi
  return "$status"
}

# Tests spend much of their time waiting, so more run at once than there are cores.
test_job_count() {
  echo $((2 * $(job_count)))
}

run_planned_units() {
  local status=0 report=$SCRATCH/$1-unit.xml
  run_ctest "$1" "$(cut -d ' ' -f 1 "$SCRATCH/plan" | paste -sd '|')" \
    --parallel "$(test_job_count)" --output-junit "$report" \
    --test-output-size-passed 1000000 || status=$?
  select_tests unit "$1" record "$report" <"$SCRATCH/plan"
  ((status == 0)) || die "unit tests failed in the $1 build"
}

# test_units PRESET [FLAG...]
# Builds and runs the unit suites that the flags choose, but for those that have
# passed before.
test_units() {
  select_tests unit "$1" choose "${@:2}" >"$SCRATCH/plan"
  [[ -s $SCRATCH/plan ]] || return 0
  phase "$1: building unit tests" build_planned "$1"
  phase "$1: unit tests" run_planned_units "$1"
}

# run_pytest PRESET [ARGUMENT...]
run_pytest() {
  local selection=()
  [[ $1 == release ]] || selection=(-m 'not release_only')
  "$VENV/bin/pytest" --programs="$(build_folder "$1")/bin" "${selection[@]}" "${@:2}"
}

run_planned_end_to_end() {
  local files status=0 report=$SCRATCH/$1-e2e.xml
  mapfile -t files < <(cut -d ' ' -f 1 "$SCRATCH/plan")
  # A file's tests share servers, so each file goes to one process, in this order.
  run_pytest "$1" --quiet --numprocesses "$(test_job_count)" --dist loadfile \
    --no-loadscope-reorder --durations 10 --junit-xml "$report" "${files[@]}" ||
    status=$?
  # Another status is of a run that was cut short.
  ((status > 1)) || select_tests e2e "$1" record "$report" <"$SCRATCH/plan"
  ((status == 0)) || die "end-to-end tests failed in the $1 build"
}

# test_end_to_end PRESET [FLAG...]
# As test_units.
test_end_to_end() {
  select_tests e2e "$1" choose "${@:2}" >"$SCRATCH/plan"
  [[ -s $SCRATCH/plan ]] || return 0
  phase "$1: building programs" build_planned "$1"
  phase "$1: end-to-end tests" run_planned_end_to_end "$1"
}

test_build() {
  phase "$1: configuring" configure_tests "$1" QUIRE_CUDA_MODULE
  # Benchmarks too, and CUDA for every chip, so that none of it goes stale.
  [[ $1 != release ]] || phase "release: building" build release ''
  test_units "$1"
  test_end_to_end "$1"
}

test_everything() {
  test_build release
  test_build asan
  phase "tsan: configuring" configure_tests tsan
  test_units tsan --only "${THREADED_SUITES[@]}"
  phase "fuzz: configuring" configure_tests fuzz
  test_units fuzz
}

# test_one_unit PRESET NAME
test_one_unit() {
  local suite filter
  configure_tests "$1" "$(quick_cuda_option)"
  select_tests unit "$1" find "$2" >"$SCRATCH/plan" || exit 2
  build_planned "$1"
  while read -ru 3 suite filter _; do
    GTEST_FILTER=$filter run_ctest "$1" "$suite" --verbose || die "$2 failed"
  done 3<"$SCRATCH/plan"
}

# test_with_pytest PRESET ARGUMENT...
test_with_pytest() {
  local files
  configure_tests "$1" "$(quick_cuda_option)"
  # What is wrong with the arguments is left for the run itself to say.
  mapfile -t files < <(run_pytest "$@" --collect-only --verbosity=-2 2>/dev/null |
    grep -oP '^tests/e2e/\S+\.py')
  if ((${#files[@]} > 0)); then
    QUIRE_RERUN=1 select_tests e2e "$1" choose --only "${files[@]}" >"$SCRATCH/plan"
    build_planned "$1"
  fi
  run_pytest "$@"
}

# run_tests [--rerun] [PRESET] [UNIT_TEST | PYTEST_ARGUMENT...]
run_tests() {
  local preset=''
  if [[ ${1:-} == --rerun ]]; then
    export QUIRE_RERUN=1
    shift
  fi
  if [[ ${1:-} =~ ^(release|asan|tsan)$ ]]; then
    preset=$1
    shift
  fi
  cd "$ROOT" || exit
  make_scratch_folder
  if (($# == 1)) && [[ $1 =~ ^[A-Za-z*][A-Za-z0-9_.*]*$ && ! -e $1 ]]; then
    install_developer_packages
    test_one_unit "${preset:-release}" "$1"
  elif (($# > 0)); then
    install_test_tools
    for preset in ${preset:-release asan}; do test_with_pytest "$preset" "$@"; done
  else
    phase "installing tools" install_test_tools
    if [[ $preset ]]; then test_build "$preset"; else test_everything; fi
    print_phase_times
  fi
  say "tests passed"
}
