# shellcheck shell=bash
# Part of ./run: the lint command.

readonly CUDA_FOLDERS='^(kernels/cuda|tests/(gpu_\w+|\w+/(cuda\w*|nccl)))/'

# lint_matching PATTERN COMMAND...
# Runs the command on those of `files` that match, and notes a failure in
# `failed`. Both arrays are the caller's.
lint_matching() {
  local pattern=$1 matching
  shift
  mapfile -t matching < <(printf '%s\n' "${files[@]}" | grep -P "$pattern")
  ((${#matching[@]} > 0)) || return 0
  "$@" "${matching[@]}" || failed+=("$1")
}

# lint_text FILE...
# The checks that need no build, and take seconds.
lint_text() {
  local files=("$@") failed=() PATH=$VENV/bin:$PATH
  # Each version of clang-format lays code out a little differently.
  install_developer_packages clang-format-14 shellcheck
  lint_matching '\.(cc|h|cu|cuh)$' clang-format-14 --dry-run --Werror
  lint_matching '(^|/)run$|\.sh$' shellcheck --external-sources
  lint_matching '\.py$' ruff check --quiet
  lint_matching '\.py$' ruff format --quiet --diff
  lint_matching '^(?!tests/).*\.py$' mypy --strict --no-error-summary
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
}

# lint_cpp FILE...
# Runs clang-tidy on the sources among them, and on those that include one.
lint_cpp() {
  local sources
  mapfile -t sources < <(printf '%s\n' "$@" | grep -P '\.(cc|h)$|\.clang-tidy$')
  ((${#sources[@]} > 0)) || return 0
  install_clang_tidy
  # Sources include the headers that these targets generate.
  build_strictly release quire_{health,inference,reflection,rpc_status,worker}_proto
  if ! has_cuda_module release; then
    say "no CUDA Toolkit: clang-tidy leaves out the code that needs one"
    mapfile -t sources < <(printf '%s\n' "${sources[@]}" | grep -vP "$CUDA_FOLDERS")
    ((${#sources[@]} > 0)) || return 0
  fi
  run_tool clang_tidy --jobs "$(job_count)" "${sources[@]}" ||
    die "lint failed: clang-tidy"
}

# run_lint [FILE...]
run_lint() {
  local files=() file
  for file in "$@"; do
    [[ -f $file ]] || usage_error "no such file: $file"
    files+=("$(realpath --relative-to "$ROOT" "$file")")
  done
  cd "$ROOT" || exit
  if (($# == 0)); then
    mapfile -t files < <(find . -path ./build -prune -o -name '.*' ! -name . \
      ! -name .ci -prune -o -type f -printf '%P\n' | sort)
  fi
  phase "format and scripts" lint_text "${files[@]}"
  phase "clang-tidy" lint_cpp "${files[@]}"
  print_phase_times
  say "lint passed"
}
