quire_test(scheduler_text_test quire_scheduler_text quire_grammar
           nlohmann_json::nlohmann_json)

# The half of tests/bench/tokenizer_speed.py that is not Python.
add_executable(tokenizer_bench ${PROJECT_SOURCE_DIR}/tests/bench/tokenizer_bench.cc)
target_link_libraries(tokenizer_bench PRIVATE quire_scheduler_text)
set_target_properties(tokenizer_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                 ${PROJECT_BINARY_DIR}/test_bin)
if(QUIRE_SANITIZE)
  set_target_properties(tokenizer_bench PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
