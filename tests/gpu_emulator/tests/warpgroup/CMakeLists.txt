quire_cuda_test(emulator_warpgroup_test quire_emulator_warpgroup_gemm
                quire_emulator_machine ARCHITECTURE 90a)
