quire_library(quire_emulator_machine
  PUBLIC quire_emulator_memory quire_emulator_ptx)

# The interpreter spends its time in loops over a warp's lanes, so it is built
# for AVX2 where the machine that builds it, and so runs it, has that.
set(fast -O3 -fno-math-errno -fno-trapping-math)
include(CheckCXXSourceRuns)
check_cxx_source_runs(
  "int main() { return !__builtin_cpu_supports(\"x86-64-v3\"); }"
  QUIRE_HOST_HAS_AVX2)
if(QUIRE_HOST_HAS_AVX2)
  list(APPEND fast -march=x86-64-v3)
endif()
target_compile_options(quire_emulator_machine PRIVATE ${fast})
quire_skip_precompiled(quire_emulator_machine)
