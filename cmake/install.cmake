# What `cmake --install` installs, and the .deb packages that CPack makes of it.
# Programs find each other in their own folder, and llguidance and the CUDA module
# in ../lib, so those two folders do not follow GNUInstallDirs.

set(doc_folder share/doc/quire)
# The build folder has the same layout. A search path that CMake meant to rewrite
# would be padded with empty entries, which stand for the current folder.
set_target_properties(quire-grammar quire-worker PROPERTIES
  INSTALL_RPATH $ORIGIN/../lib/quire INSTALL_RPATH_USE_LINK_PATH ON
  BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS quire quire-grammar quire-scheduler quire-worker
        DESTINATION bin COMPONENT programs)
install(DIRECTORY proto/quire/v1 DESTINATION share/quire/proto/quire
        COMPONENT programs)
install(FILES README.md DESTINATION ${doc_folder} COMPONENT programs)
install(DIRECTORY docs DESTINATION ${doc_folder} COMPONENT programs)
install(FILES LICENSE DESTINATION ${doc_folder} RENAME copyright
        COMPONENT programs)
# The programs hold the code of these header-only libraries, whose licences ask
# for a notice.
foreach(package libcli11-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright OPTIONAL
          DESTINATION ${doc_folder}/notices RENAME ${package} COMPONENT programs)
endforeach()

if(TARGET quire_cuda)
  # The toolkit is seldom in the loader's own search path.
  set_target_properties(quire_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  # Configuring the tests declares the module, and need not have built it.
  install(TARGETS quire_cuda DESTINATION lib COMPONENT cuda OPTIONAL)
  install(FILES LICENSE DESTINATION share/doc/quire-cuda RENAME copyright
          COMPONENT cuda)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Quire maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "LLM inference server")
# Whatever the builder's umask.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
    WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME quire)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SUGGESTS quire-cuda)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION
    "The scheduler, the CPU worker and the quire command. Clients speak gRPC or
OpenAI-style HTTP.")

set(CPACK_DEBIAN_CUDA_PACKAGE_NAME quire-cuda)
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "quire (= ${PROJECT_VERSION})")
# Not Depends: these are in NVIDIA's archive, and often installed without apt.
set(CPACK_DEBIAN_CUDA_PACKAGE_RECOMMENDS
    "cuda-cudart-13-0, libcublas-13-0, libnccl2")
set(CPACK_DEBIAN_CUDA_DESCRIPTION
    "The back end for NVIDIA GPUs. It needs a driver, the CUDA 13 runtime, cuBLAS
and NCCL.")
include(CPack)
