quire_library(quire_emulator_warpgroup_gemm PUBLIC CUDA::cudart)
quire_emulated_sources(quire_emulator_warpgroup_gemm warpgroup_gemm.cu
                       ARCHITECTURE 90a)
