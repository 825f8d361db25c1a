# shellcheck shell=bash
# Part of ./run: the check command.

# changed_files COMMIT
# Those that differ from the commit, deleted and untracked ones included.
changed_files() {
  {
    git diff -z --name-only --no-renames --relative "$1" --
    git ls-files -z --others --exclude-standard
  } | sort -zu | tr '\0' '\n'
}

# run_check [--since COMMIT]
run_check() {
  local base file existing=()
  cd "$ROOT" || exit
  git rev-parse --verify --quiet HEAD &>/dev/null ||
    die "check asks git what changed, and this is no clone; use ./run test"
  if (($# == 0)); then
    # The first commit has no parent, and is compared with an empty tree.
    base=$(git rev-parse --verify --quiet HEAD^ || git hash-object -t tree /dev/null)
  elif (($# == 2)) && [[ $1 == --since ]]; then
    base=$(git rev-parse --verify --quiet --end-of-options "$2^{commit}") ||
      usage_error "no such commit: $2"
  else
    usage_error "check takes only --since COMMIT"
  fi

  make_scratch_folder
  changed_files "$base" >"$SCRATCH/changed"
  while IFS= read -r file; do
    [[ ! -f $file ]] || existing+=("$file")
  done <"$SCRATCH/changed"
  say "files changed since ${base:0:7}: $(wc -l <"$SCRATCH/changed")"

  phase "installing tools" install_test_tools
  phase "format and scripts" lint_text "${existing[@]}"
  phase "configuring" configure_tests release "$(quick_cuda_option)"
  test_units release --changed "$SCRATCH/changed"
  phase "clang-tidy" lint_cpp "${existing[@]}"
  test_end_to_end release --changed "$SCRATCH/changed"
  print_phase_times
  say "check passed"
}
