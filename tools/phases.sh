# shellcheck shell=bash
# Part of ./run: times the phases of a command.

PHASE_TIMES=()

# phase TITLE COMMAND...
phase() {
  local title=$1 began=$SECONDS
  say "$title"
  "${@:2}"
  PHASE_TIMES+=("$(printf '%5d s  %s' $((SECONDS - began)) "$title")")
}

print_phase_times() {
  printf '%s\n' "${PHASE_TIMES[@]}" "$(printf '%5d s  in all' "$SECONDS")" >&2
}
