find_package(GTest CONFIG REQUIRED)
find_package(benchmark CONFIG REQUIRED)
quire_precompile(testing VARIANTS "-O0 -fPIE"
                 LIBRARIES absl::statusor fmt::fmt GTest::gmock)

# A grammar::Checker looks for this program beside its own.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/test_bin)
file(CREATE_LINK ../bin/quire-grammar ${PROJECT_BINARY_DIR}/test_bin/quire-grammar
     SYMBOLIC)

# The emulator adds its own subfolders, and comes first because others use it.
add_subdirectory(gpu_emulator)
file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     */CMakeLists.txt)
list(FILTER suites EXCLUDE REGEX "^gpu_emulator/|^CMakeLists")
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
