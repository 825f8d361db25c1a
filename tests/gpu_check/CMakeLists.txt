if(NOT TARGET quire_cuda)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)

add_executable(gpu_bench gpu_bench.cc)
target_link_libraries(gpu_bench PRIVATE quire_kernels CUDA::cudart)

add_executable(api_client api_client.cc)
target_link_libraries(api_client PRIVATE quire_cli_client)
target_compile_options(api_client PRIVATE -O0)

set_target_properties(gpu_bench api_client PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)

# All that make_bundle.py takes from the build.
add_custom_target(gpu_check)
add_dependencies(gpu_check quire quire-scheduler quire-worker quire_cuda
                 gpu_bench api_client kernels_test attention_variants_test
                 sampling_test cuda_backend_test nccl_collective_test
                 worker_cuda_test)
