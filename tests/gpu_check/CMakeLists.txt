if(NOT TARGET quire_cuda)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cc)
list(FILTER bench_sources EXCLUDE REGEX "_bench\\.cc$")
add_library(quire_gpu_bench STATIC ${bench_sources}
            ${PROJECT_SOURCE_DIR}/kernels/cuda/errors.cc)
target_link_libraries(quire_gpu_bench PUBLIC quire_kernels CUDA::cudart)
quire_use_precompiled(quire_gpu_bench basics)

add_executable(gpu_bench bench/gpu_bench.cc)
target_link_libraries(gpu_bench PRIVATE quire_gpu_bench)

add_executable(step_bench bench/step_bench.cc)
target_link_libraries(step_bench PRIVATE quire_gpu_bench quire_worker_runtime)

add_executable(api_client api_client.cc)
target_link_libraries(api_client PRIVATE quire_cli_client)
target_compile_options(api_client PRIVATE -O0)

set_target_properties(gpu_bench step_bench api_client PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)

# All that make_bundle.py takes from the build.
add_custom_target(gpu_check)
add_dependencies(gpu_check quire quire-scheduler quire-worker quire_cuda
                 gpu_bench step_bench api_client kernels_test
                 attention_variants_test sampling_test cuda_backend_test
                 nccl_collective_test worker_cuda_test)
