quire_library(quire_kernels_cpu FOLDERS attention matmul sampling
              PUBLIC quire_kernels PRIVATE PkgConfig::hwy)

# Kernels are compiled for the baseline, AVX2 and AVX-512 only: every further
# target costs build time.
target_compile_definitions(quire_kernels_cpu PRIVATE
  "HWY_DISABLED_TARGETS=~(HWY_SCALAR|HWY_EMU128|HWY_AVX2|HWY_AVX3|HWY_NEON)")

if(QUIRE_SANITIZE MATCHES address)
  # Tracking the scope of each inlined vector makes attention take minutes.
  target_compile_options(quire_kernels_cpu PRIVATE
                         -fno-sanitize-address-use-after-scope)
endif()
