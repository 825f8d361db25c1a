quire_library(quire_probes PUBLIC quire_common PRIVATE Boost::headers)
# Boost is slow to optimise fully, and large if not optimised at all.
target_compile_options(quire_probes PRIVATE -O1)
if(QUIRE_SANITIZE STREQUAL "thread")
  # Asio has fences, which GCC warns that ThreadSanitizer does not model.
  target_compile_options(quire_probes PRIVATE -Wno-tsan)
endif()
