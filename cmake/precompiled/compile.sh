#!/bin/sh
# ccache runs the compiler through this, after it has missed. Only some targets
# have -pthread, and a precompiled header must agree with all.
# Collecting garbage below 512 MiB would take GCC a twelfth of its time.
exec "$@" -include "$QUIRE_PRECOMPILED_HEADER" -fpch-deps -pthread \
  --param ggc-min-heapsize=524288
