#!/bin/sh
# ccache runs the compiler through this, after it has missed. Only some targets
# have -pthread, and a precompiled header must agree with all.
exec "$@" -include "$QUIRE_PRECOMPILED_HEADER" -fpch-deps -pthread
