# The CUDA Toolkit, which is optional. Only a folder that has a use for it
# includes this file. It sets QUIRE_CUDA_FOUND, and with it come the targets
# CUDA::cudart, CUDA::cublas, CUDA::nccl and CUDA::toolkit (the headers alone).

option(QUIRE_CUDA "Use the CUDA Toolkit, if there is one" ON)

set(QUIRE_CUDA_FOUND OFF)
if(NOT QUIRE_CUDA)
  return()
endif()
find_package(CUDAToolkit 13 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublas)
  return()
endif()
find_library(QUIRE_NCCL nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
find_path(QUIRE_NCCL_HEADERS nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT QUIRE_NCCL OR NOT QUIRE_NCCL_HEADERS)
  return()
endif()
set(QUIRE_CUDA_FOUND ON)

if(NOT TARGET CUDA::nccl)
  add_library(CUDA::nccl UNKNOWN IMPORTED)
  set_target_properties(CUDA::nccl PROPERTIES IMPORTED_LOCATION ${QUIRE_NCCL})
  target_include_directories(CUDA::nccl INTERFACE ${QUIRE_NCCL_HEADERS})
  target_link_libraries(CUDA::nccl INTERFACE CUDA::toolkit)
endif()

# quire_cuda_sources(TARGET SOURCES files... GENCODE specs... [OPTIONS flags...])
# Compiles .cu files into a C++ target. A spec is what nvcc's -gencode takes.
# CMake's own CUDA language would add seconds to configuring, and before 3.25.2
# it does not know C++20.
function(quire_cuda_sources target)
  cmake_parse_arguments(arg "" "" "SOURCES;GENCODE;OPTIONS" ${ARGN})
  list(TRANSFORM arg_GENCODE PREPEND -gencode=)
  set(flags -std=c++20 -O2 -ccbin ${CMAKE_CXX_COMPILER} -I${PROJECT_SOURCE_DIR}
            -Xcompiler=-fPIC,-Wall,-Wextra ${arg_GENCODE} ${arg_OPTIONS})
  if(QUIRE_WERROR)
    list(APPEND flags -Werror=all-warnings)
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.cuda)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
    set(object ${folder}/${name}.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE}
              ${flags} -MD -MF ${object}.d -c ${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building CUDA object ${target}/${name}"
      VERBATIM)
    target_sources(${target} PRIVATE ${object})
  endforeach()
  target_link_libraries(${target} PRIVATE CUDA::cudart)
endfunction()
