# Precompiled headers, since parsing is over a third of a cold build.
#
# They are added behind ccache, not by target_precompile_headers. So checkouts
# still share cached objects, and clang-tidy, which never sees the header, finds
# a missing include. GCC takes whichever variant in NAME.hpp.gch/ suits a source's
# flags, and else reads the header as text.

# quire_precompile(NAME VARIANTS flags... LIBRARIES libs...)
# Each variant is a list of flags, separated by spaces.
function(quire_precompile name)
  cmake_parse_arguments(arg "" "" "VARIANTS;LIBRARIES" ${ARGN})
  # The presets' compiler and generator: the header's path is relative to the
  # build folder, where Ninja runs every command. ccache would split the path of
  # compile.sh at a space.
  if(NOT (QUIRE_CCACHE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND
          CMAKE_GENERATOR STREQUAL Ninja) OR PROJECT_SOURCE_DIR MATCHES " ")
    return()
  endif()
  set(header ${PROJECT_BINARY_DIR}/precompiled/${name}.hpp)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name}.hpp ${header} COPYONLY)
  file(MAKE_DIRECTORY ${header}.gch)
  set_source_files_properties(${header} PROPERTIES LANGUAGE CXX)
  set(links)
  foreach(flags IN LISTS arg_VARIANTS)
    string(MAKE_C_IDENTIFIER "quire_${name}${flags}" variant)
    add_library(${variant} OBJECT EXCLUDE_FROM_ALL ${header})
    target_compile_options(${variant} PRIVATE "SHELL:${flags} -pthread -x c++-header")
    target_link_libraries(${variant} PRIVATE ${arg_LIBRARIES})
    set_target_properties(${variant} PROPERTIES CXX_COMPILER_LAUNCHER ""
                                                EXPORT_COMPILE_COMMANDS OFF)
    add_custom_command(
      OUTPUT ${header}.gch/${variant}
      COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_OBJECTS:${variant}>
              ${header}.gch/${variant}
      DEPENDS ${variant} $<TARGET_OBJECTS:${variant}>
      COMMENT "Precompiled ${name}.hpp ${flags}")
    list(APPEND links ${header}.gch/${variant})
  endforeach()
  add_custom_target(quire_${name}_header DEPENDS ${links})
endfunction()

# quire_use_precompiled(TARGET NAME)
function(quire_use_precompiled target name)
  if(NOT TARGET quire_${name}_header)
    return()
  endif()
  add_dependencies(${target} quire_${name}_header)
  set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
    env CCACHE_PREFIX=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/compile.sh
    QUIRE_PRECOMPILED_HEADER=precompiled/${name}.hpp
    ${CMAKE_CXX_COMPILER_LAUNCHER})
endfunction()

# For a target with flags, such as -march, that no variant suits.
function(quire_skip_precompiled target)
  set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
               ${CMAKE_CXX_COMPILER_LAUNCHER})
endfunction()

# GCC does not tell optimising levels apart, and lets the header's steer some of
# its passes. So there is one such variant: the level that kernels use.
set(optimised -O2)
if(QUIRE_SANITIZE)
  set(optimised -O1)
endif()
quire_precompile(basics VARIANTS -O0 ${optimised}
                 LIBRARIES absl::statusor fmt::fmt)
