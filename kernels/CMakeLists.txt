if(QUIRE_SANITIZE)
  # Unoptimised SIMD is too slow to run a real model.
  add_compile_options(-O1)
endif()

quire_library(quire_kernels PUBLIC quire_common PRIVATE ${CMAKE_DL_LIBS})

# A program and the CUDA module must be built from the same headers.
file(GLOB interface *.h collective/collective.h collective/connect.h
     ../common/step/ids.h ../common/step/sampling_params.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${interface})
set(interface_id "${PROJECT_VERSION} ${absl_VERSION}")
foreach(header IN LISTS interface)
  file(SHA1 ${header} digest)
  string(SHA1 interface_id "${interface_id} ${digest}")
endforeach()
set_source_files_properties(cuda_module.cc PROPERTIES
  COMPILE_DEFINITIONS QUIRE_INTERFACE_ID="${interface_id}")

if(QUIRE_SERVER OR QUIRE_CUDA_MODULE)
  add_subdirectory(collective)
endif()
add_subdirectory(cpu)
add_subdirectory(library)
add_subdirectory(reference)

# Tests run the module on an emulator, so they need it even without a GPU.
if((QUIRE_CUDA_MODULE OR QUIRE_BUILD_TESTS) AND NOT QUIRE_SANITIZE)
  add_subdirectory(cuda)
endif()

# With the server, cmake/install.cmake does this.
if(TARGET quire_cuda AND NOT QUIRE_SERVER)
  set_target_properties(quire_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS quire_cuda DESTINATION lib COMPONENT cuda)
endif()
