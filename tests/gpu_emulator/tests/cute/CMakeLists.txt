# The host half is always built, so that it is linted and cannot go stale.
add_library(emulator_cute_tests OBJECT cute_check.cc)
target_include_directories(emulator_cute_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(emulator_cute_tests PUBLIC GTest::gtest_main CUDA::toolkit)
target_compile_options(emulator_cute_tests PRIVATE -O0)

# The rest needs CUTLASS, so it is built only when asked for.
set(QUIRE_CUTLASS_INCLUDE "" CACHE PATH "The folder that holds cute/tensor.hpp")
if(NOT QUIRE_CUTLASS_INCLUDE)
  return()
endif()

add_executable(emulator_cute_check)
target_link_libraries(emulator_cute_check PRIVATE emulator_cute_tests)
quire_emulated_sources(emulator_cute_check cute_gemm.cu cute_layouts.cu
  cute_wgmma.cu ARCHITECTURE 90a
  OPTIONS -isystem ${QUIRE_CUTLASS_INCLUDE} --expt-relaxed-constexpr)
set_target_properties(emulator_cute_check PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)
