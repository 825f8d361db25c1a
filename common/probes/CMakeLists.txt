quire_library(quire_probes PUBLIC quire_common PRIVATE Boost::headers)
# Probes are rare, and Boost is slow to optimise.
target_compile_options(quire_probes PRIVATE -O0)
if(QUIRE_SANITIZE STREQUAL "thread")
  # Asio has fences, which GCC warns that ThreadSanitizer does not model.
  target_compile_options(quire_probes PRIVATE -Wno-tsan)
endif()
