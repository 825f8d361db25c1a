# One target a folder: each function here takes its sources from the folder
# that calls it.

# quire_library(NAME [FOLDERS subfolders...] [PUBLIC libs...] [PRIVATE libs...])
# A static library of every source in the folder and in FOLDERS, but main.cc.
function(quire_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  set(patterns *.cc *.h)
  foreach(folder IN LISTS arg_FOLDERS)
    list(APPEND patterns ${folder}/*.cc ${folder}/*.h)
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  quire_use_precompiled(${name} basics)
endfunction()

# quire_program(NAME libs...)
# The program that the folder's main.cc starts.
function(quire_program name)
  add_executable(${name} main.cc)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# quire_test(NAME libs...)
# One GoogleTest program of every source in the folder. It runs in the root of
# the checkout.
function(quire_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} quire_test_main)
  # Tests spend their time in the libraries; unoptimised, they build in half.
  target_compile_options(${name} PRIVATE -O0)
  quire_use_precompiled(${name} testing)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                           ${PROJECT_BINARY_DIR}/test_bin)
  quire_add_test(${name} ${name})
endfunction()

# quire_add_test(NAME PROGRAM [flags...])
# Has CTest run a GoogleTest program.
function(quire_add_test name program)
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  quire_test_needs(${name} ${program})
endfunction()

# quire_test_needs(TEST targets...)
# A test's labels are the targets that it needs. From them ./run learns what to
# build for the test, and which sources can change its result.
function(quire_test_needs test)
  set_property(TEST ${test} APPEND PROPERTY LABELS ${ARGN})
endfunction()
