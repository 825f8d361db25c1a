add_executable(emulator_bench emulator_bench.cc)
target_link_libraries(emulator_bench PRIVATE
  quire_emulator_paged_attention quire_emulator_warpgroup_gemm
  benchmark::benchmark_main ${CMAKE_DL_LIBS})
set_target_properties(emulator_bench PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)
