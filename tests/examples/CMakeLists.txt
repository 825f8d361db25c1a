# For tests/e2e/api/test_examples.py, with the messages that are already compiled.
add_executable(example_client ${PROJECT_SOURCE_DIR}/examples/client.cc)
target_link_libraries(example_client PRIVATE quire_inference_proto)
target_compile_options(example_client PRIVATE -O0)
set_target_properties(example_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/test_bin)
