function(add_benchmark name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE benchmark::benchmark_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                           ${PROJECT_BINARY_DIR}/test_bin)
  if(QUIRE_SANITIZE)
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

add_benchmark(kernel_bench kernel_bench.cc machine_limits.cc)
target_compile_definitions(kernel_bench PRIVATE
  $<TARGET_PROPERTY:quire_kernels_cpu,COMPILE_DEFINITIONS>)
target_link_libraries(kernel_bench PRIVATE quire_kernels_cpu PkgConfig::hwy)

add_benchmark(scheduler_bench scheduler_bench.cc)
target_link_libraries(scheduler_bench PRIVATE quire_scheduler_core)

add_benchmark(tool_grammar_bench tool_grammar_bench.cc)
target_link_libraries(tool_grammar_bench PRIVATE quire_scheduler_text quire_grammar)
