quire_test(attention_library_test quire_attention quire_kernels_cpu
           quire_kernels_reference)
target_sources(attention_library_test PRIVATE ../variants/random_case.cc
                                              ../variants/variant_case.cc)

# ../cuda, which comes first, has this only if there is a CUDA module.
if(COMMAND quire_run_on_emulator)
  quire_add_test(attention_library_test_cuda attention_library_test
                 --gtest_filter=Backends/*)
  quire_run_on_emulator(attention_library_test_cuda)
endif()
