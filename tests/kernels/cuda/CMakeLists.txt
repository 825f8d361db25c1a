if(NOT TARGET quire_cuda)
  return()
endif()

# quire_run_on_emulator(TEST)
# Gives a test that CTest knows the CUDA back end, and the emulator's devices.
function(quire_run_on_emulator test)
  set_tests_properties(${test} PROPERTIES
    ENVIRONMENT QUIRE_TEST_DEVICE=cuda
    ENVIRONMENT_MODIFICATION
      LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/emulator
    # They are the slowest, so they start first.
    COST 100)
  quire_test_needs(${test} quire_cuda gpu_emulator)
endfunction()

# quire_add_test_without_wgmma(PROGRAM FILTER)
# The emulated chip is Hopper. This runs the kernels that others use instead.
function(quire_add_test_without_wgmma program filter)
  set(test ${program}_without_wgmma)
  quire_add_test(${test} ${program} --gtest_filter=${filter})
  quire_run_on_emulator(${test})
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT QUIRE_CUDA_WGMMA=0)
endfunction()

include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
quire_test(cuda_backend_test quire_kernels_cpu quire_kernels_reference
           CUDA::cudart)
target_sources(cuda_backend_test PRIVATE ../variants/variant_case.cc)
quire_run_on_emulator(cuda_backend_test)
quire_add_test_without_wgmma(cuda_backend_test *Attention*:*Experts*)

# dependent_launch_test.cc has a stream and kernels of its own, and watches
# their launches.
set(own_stream errors.cc launcher.cc stream.cc)
list(TRANSFORM own_stream PREPEND ${PROJECT_SOURCE_DIR}/kernels/cuda/)
target_sources(cuda_backend_test PRIVATE ${own_stream})
target_link_options(cuda_backend_test PRIVATE LINKER:--wrap=cudaLaunchKernelExC)
quire_cuda_sources(cuda_backend_test SOURCES increment_80.cu
                   GENCODE arch=compute_80,code=compute_80 OPTIONS -no-compress)
quire_cuda_sources(cuda_backend_test SOURCES increment_80_90.cu
                   GENCODE arch=compute_80,code=compute_80
                           arch=compute_90,code=compute_90
                   OPTIONS -no-compress)

# The suites that every back end must pass.
foreach(program kernels_test sampling_test)
  quire_add_test(${program}_cuda ${program})
  quire_run_on_emulator(${program}_cuda)
endforeach()
quire_add_test_without_wgmma(kernels_test *Attention*:*Experts*)
