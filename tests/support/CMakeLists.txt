add_library(quire_test_main STATIC test_main.cc)
target_link_libraries(quire_test_main PUBLIC GTest::gmock)
target_compile_options(quire_test_main PRIVATE -O0)
