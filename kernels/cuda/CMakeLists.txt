set(QUIRE_CUDA_ARCHITECTURES "80;89;90;100;120" CACHE STRING
    "Chips to compile for, oldest first")

include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
if(NOT QUIRE_CUDA_FOUND)
  message(STATUS "Leaving out the CUDA module, which needs QUIRE_CUDA, "
                 "CUDA 13 with nvcc and cuBLAS, and NCCL")
  return()
endif()

file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS *.cc *.h)
add_library(quire_cuda MODULE ${host_sources})
target_link_libraries(quire_cuda PRIVATE quire_collective
                      quire_kernels_reference CUDA::cublas CUDA::nccl)
quire_use_precompiled(quire_cuda basics)

# The kernels have one version before Hopper and one from Hopper on, so every chip's
# machine code comes from one of two PTX texts. Tests need only the later one.
set(ptx 90)
set(gencode)
if(QUIRE_CUDA_MODULE)
  foreach(chip IN LISTS QUIRE_CUDA_ARCHITECTURES)
    if(chip LESS 90)
      set(ptx 80)
    else()
      set(ptx 90)
    endif()
    list(APPEND gencode arch=compute_${ptx},code=sm_${chip})
  endforeach()
endif()
# For the emulator, and for a driver to compile for chips that are not listed.
list(APPEND gencode arch=compute_${ptx},code=compute_${ptx})
# wgmma exists on sm_90 alone, under a target of its own.
set(wgmma_gencode arch=compute_90a,code=compute_90a)
if(QUIRE_CUDA_MODULE)
  list(APPEND wgmma_gencode arch=compute_90a,code=sm_90a)
endif()
file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS *.cu)
file(GLOB_RECURSE wgmma_sources CONFIGURE_DEPENDS *_wgmma.cu)
list(REMOVE_ITEM device_sources ${wgmma_sources})
# A kernel that spills registers is a warning, and so an error in CI.
# Uncompressed, so that the emulator can read the PTX of the shipped file.
set(options --expt-relaxed-constexpr -Xptxas=--warn-on-spills -no-compress
            -Xcompiler=-Wno-missing-field-initializers)
quire_cuda_sources(quire_cuda SOURCES ${device_sources} GENCODE ${gencode}
                   OPTIONS ${options})
quire_cuda_sources(quire_cuda SOURCES ${wgmma_sources} GENCODE ${wgmma_gencode}
                   OPTIONS ${options})

# RUNPATH, unlike RPATH, yields to LD_LIBRARY_PATH.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(quire_cuda PRIVATE LINKER:--version-script=${exports}
                    LINKER:-z,defs LINKER:--enable-new-dtags)
set_target_properties(quire_cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${exports})
