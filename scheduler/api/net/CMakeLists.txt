quire_library(quire_scheduler_net
  PUBLIC quire_scheduler_api
  PRIVATE Boost::headers OpenSSL::SSL)
# This file spends its time in system calls, and Boost is slow to optimise.
if(NOT QUIRE_SANITIZE)
  set_source_files_properties(network.cc PROPERTIES COMPILE_OPTIONS -O1)
endif()
if(QUIRE_SANITIZE STREQUAL "thread")
  # Asio has fences, which GCC warns that ThreadSanitizer does not model.
  set_property(SOURCE network.cc APPEND PROPERTY COMPILE_OPTIONS -Wno-tsan)
endif()
