# As in cmake/targets.cmake, each function takes its sources from the folder
# that calls it.

# With this folder on LD_LIBRARY_PATH, a program runs on the emulator.
set(QUIRE_EMULATOR_FOLDER ${PROJECT_BINARY_DIR}/emulator)

# quire_emulator_shared_library(NAME libs...)
function(quire_emulator_shared_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc *.h)
  add_library(${name} SHARED ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN} CUDA::toolkit)
  quire_use_precompiled(${name} basics)
  # Work that is pending at exit needs its code, even after a dlclose.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:-z,defs)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${QUIRE_EMULATOR_FOLDER}
    BUILD_RPATH_USE_ORIGIN ON)
  add_dependencies(gpu_emulator ${name})
endfunction()

# quire_stand_in(NAME REAL_TARGET MAJOR_VERSION libs...)
# The stand-in for one of NVIDIA's libraries, with its file name, its exports
# and their symbol version. A function that the folder does not define is a
# fault when it is called.
function(quire_stand_in name real major)
  quire_emulator_shared_library(${name} quire_emulator ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE
    $<TARGET_PROPERTY:${real},INTERFACE_INCLUDE_DIRECTORIES>)
  string(REPLACE "CUDA::" "" stem ${real})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${stem}
                                           SUFFIX .so.${major})

  get_target_property(library ${real} IMPORTED_LOCATION)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/write_exports.cmake)
  set(stubs ${CMAKE_CURRENT_BINARY_DIR}/unknown_calls.cc)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  add_custom_command(
    OUTPUT ${stubs} ${exports}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=${library}
            -DSTUBS=${stubs} -DEXPORTS=${exports} -P ${script}
    DEPENDS ${library} ${script}
    COMMENT "Listing the exports of lib${stem}"
    VERBATIM)
  target_sources(${name} PRIVATE ${stubs})
  set_source_files_properties(${stubs} PROPERTIES COMPILE_OPTIONS -O0)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports})
endfunction()

# quire_emulated_sources(TARGET files... [ARCHITECTURE 90a]
#                        [OPTIONS nvcc flags...])
# Compiles .cu files into a target, in the form that the emulator runs.
function(quire_emulated_sources target)
  cmake_parse_arguments(arg "" "ARCHITECTURE" "OPTIONS" ${ARGN})
  set(ptx compute_90)
  if(arg_ARCHITECTURE)
    set(ptx compute_${arg_ARCHITECTURE})
  endif()
  quire_cuda_sources(${target} SOURCES ${arg_UNPARSED_ARGUMENTS}
                     GENCODE arch=${ptx},code=${ptx}
                     OPTIONS -no-compress ${arg_OPTIONS})
  add_dependencies(${target} gpu_emulator)
endfunction()

# quire_cuda_test(NAME libs... [ARCHITECTURE 90a])
# A quire_test that also has the folder's .cu files. It is linked against
# NVIDIA's libraries, and CTest runs it on the emulator.
function(quire_cuda_test name)
  cmake_parse_arguments(arg "" "ARCHITECTURE" "" ${ARGN})
  quire_test(${name} ${arg_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  file(GLOB kernels CONFIGURE_DEPENDS *.cu)
  quire_emulated_sources(${name} ${kernels} ARCHITECTURE ${arg_ARCHITECTURE})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION
    LD_LIBRARY_PATH=path_list_prepend:${QUIRE_EMULATOR_FOLDER})
  quire_test_needs(${name} gpu_emulator)
endfunction()
