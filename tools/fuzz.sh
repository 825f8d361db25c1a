# shellcheck shell=bash
# Part of ./run: the fuzz command.

install_fuzz_tools() {
  # llvm has the program that puts names to a report's addresses.
  install_developer_packages clang libclang-rt-dev llvm
}

# run_fuzz [ARGUMENT...]
run_fuzz() {
  install_fuzz_tools
  [[ " $* " =~ \ (-h|--help)\  ]] || build fuzz ''
  PYTHONPATH=$ROOT "$VENV/bin/python" -m tests.fuzz.campaign \
    --jobs "$(job_count)" "$@"
}
