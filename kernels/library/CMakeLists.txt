# libquire_attention. Its version is that of its API, not the server's.
file(STRINGS quire_attention.h version REGEX "^#define QUIRE_ATTENTION_API_")
string(REGEX MATCH "[0-9]+" api_version "${version}")
set(version 1.${api_version})

file(GLOB sources CONFIGURE_DEPENDS *.cc *.h)
add_library(quire_attention SHARED ${sources})
add_library(Quire::attention ALIAS quire_attention)
target_link_libraries(quire_attention PRIVATE quire_kernels_cpu
                      quire_kernels_reference ${CMAKE_DL_LIBS})
quire_use_precompiled(quire_attention basics)
target_include_directories(quire_attention INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(quire_attention PRIVATE LINKER:--version-script=${exports}
                    LINKER:-z,defs)
# It finds the CUDA module in its own folder.
set_target_properties(quire_attention PROPERTIES
  VERSION ${version} SOVERSION 1 EXPORT_NAME attention LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(QuireAttentionConfigVersion.cmake
  VERSION ${version} COMPATIBILITY SameMajorVersion)
configure_file(quire-attention.pc.in quire-attention.pc @ONLY)

# The server does not need the library, so its build installs it only on request.
set(component COMPONENT attention)
if(QUIRE_SERVER)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
set(package lib/cmake/QuireAttention)
install(TARGETS quire_attention EXPORT QuireAttention
        LIBRARY DESTINATION lib ${component})
install(FILES quire_attention.h DESTINATION include ${component})
install(EXPORT QuireAttention NAMESPACE Quire:: FILE QuireAttentionConfig.cmake
        DESTINATION ${package} ${component})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/QuireAttentionConfigVersion.cmake
        DESTINATION ${package} ${component})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/quire-attention.pc
        DESTINATION lib/pkgconfig ${component})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE
        DESTINATION share/doc/quire-attention RENAME copyright ${component})
