# shellcheck shell=bash
# Part of ./run: the emulate command.

readonly EMULATOR_FAULT_STATUS=86
# A server starts by running its largest step, and each size of graph. At a
# GPU's default sizes that is far too slow here.
readonly EMULATED_SERVER_LIMITS=(--max-seqs 4 --max-batch-tokens 32)

# Whether a command, or a script among its words, starts one of Quire's programs
# or asks for its CUDA back end. Other commands are spared minutes of building.
uses_quire() {
  local pattern='(^|[[:space:]/])quire(-scheduler|-worker)?([[:space:]]|$)|--device[ =]cuda'
  [[ $* =~ $pattern ]]
}

# build_emulator [TARGET...]
# The tests' module has only PTX, which is all that the emulator reads.
build_emulator() {
  install_packages "${TEST_PACKAGES[@]}"
  build release QUIRE_BUILD_TESTS quire_common
  ninja -C "$ROOT/build" -t query gpu_emulator &>/dev/null ||
    die "the emulator needs the CUDA 13 Toolkit and NCCL;" \
      "after installing them, run: cmake --preset release"
  build release '' gpu_emulator "$@"
}

# Signals the caller's `child`. Until that is known, keeps the signal for it.
forward_signal() {
  if [[ $child ]]; then kill "-$1" "$child"; else early_signal=$1; fi
}

# Runs a command as if in the foreground, but passes on the signals that are
# sent to this script alone.
run_forwarding_signals() {
  local child='' early_signal='' status
  trap 'forward_signal TERM' TERM
  trap 'forward_signal HUP' HUP
  # A terminal sends its interrupt to the command too.
  trap '[[ $child && (-t 0 || -t 2) ]] || forward_signal INT' INT
  # Bash would give a background command no stdin, and make it ignore SIGINT.
  env --default-signal=INT,QUIT "$@" <&0 &
  child=$!
  [[ -z $early_signal ]] || forward_signal "$early_signal"
  # A signal ends a wait early.
  while kill -0 $child 2>/dev/null; do wait $child || true; done
  wait $child && status=0 || status=$?
  return "$status"
}

# run_emulated COMMAND...
run_emulated() {
  (($# > 0)) || usage_error "emulate needs a command"
  if uses_quire "$@"; then
    build_emulator quire quire-scheduler quire-worker quire_cuda
    PATH=$ROOT/build/bin:$PATH
  else
    build_emulator
  fi
  if [[ ${1##*/} == quire && ${2:-} == serve && ! $* =~ --max-(seqs|batch-tokens) ]]; then
    say "adding ${EMULATED_SERVER_LIMITS[*]}, to suit the emulator's speed"
    set -- "$1" serve "${EMULATED_SERVER_LIMITS[@]}" "${@:3}"
  fi
  # Every process appends its fault here, so that none goes unnoticed.
  GPU_EMULATOR_FAULT_LOG=$(mktemp)
  export GPU_EMULATOR_FAULT_LOG
  trap 'rm -f "$GPU_EMULATOR_FAULT_LOG"' EXIT

  local status=0
  run_forwarding_signals \
    "LD_LIBRARY_PATH=$ROOT/build/emulator${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
    "$@" || status=$?
  if ((status != EMULATOR_FAULT_STATUS)) && [[ -s $GPU_EMULATOR_FAULT_LOG ]]; then
    say "a child process had a fault: $(head -n 1 "$GPU_EMULATOR_FAULT_LOG")"
    ((status != 0)) || status=$EMULATOR_FAULT_STATUS
  fi
  exit "$status"
}
