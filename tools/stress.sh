# shellcheck shell=bash
# Part of ./run: the stress command. docs/internals/testing.md says what it checks.

# run_stress [FLAG...]
run_stress() {
  install_developer_packages
  build_strictly release quire quire-scheduler quire-worker
  # Programs are started while gRPC has threads running.
  GRPC_ENABLE_FORK_SUPPORT=0 PYTHONPATH=$ROOT:$ROOT/proto \
    exec "$VENV/bin/python" -m tests.stress --programs "$ROOT/build/bin" "$@"
}
