quire_test(attention_variants_test quire_kernels_cpu quire_kernels_reference)
# They handle every element of every case.
set_source_files_properties(random_case.cc variant_case.cc
                            PROPERTIES COMPILE_OPTIONS -O1)

# ../cuda, which comes first, has this only if there is a CUDA module.
if(COMMAND quire_run_on_emulator)
  quire_add_test(attention_variants_test_cuda attention_variants_test
                 --gtest_filter=Backends/*)
  quire_run_on_emulator(attention_variants_test_cuda)
  quire_add_test_without_wgmma(attention_variants_test Backends/*)
endif()
