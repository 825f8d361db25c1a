if(TARGET quire_cuda)
  quire_test(nccl_collective_test quire_kernels_cpu quire_kernels_reference)
  target_link_options(nccl_collective_test PRIVATE
                      LINKER:--export-dynamic-symbol=cudaSetDevice)
  quire_run_on_emulator(nccl_collective_test)
endif()
