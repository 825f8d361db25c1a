if(NOT TARGET quire_cuda)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)

# It loads the module with NVIDIA's own libraries, not the emulator's.
quire_test(cuda_module_test quire_kernels CUDA::toolkit)
quire_test_needs(cuda_module_test quire_cuda)
set(cuda ${PROJECT_SOURCE_DIR}/kernels/cuda)
target_sources(cuda_module_test PRIVATE ${cuda}/devices.cc ${cuda}/errors.cc)
