# Most of this code runs once, and optimising it would double its compile time.
add_compile_options(-O0)

# What handles each token of a load must not hold the measurement back.
function(quire_optimise_sources)
  if(NOT QUIRE_SANITIZE)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O1)
  endif()
endfunction()

quire_library(quire_cli PUBLIC quire_flags)
add_subdirectory(serve)
add_subdirectory(client)
add_subdirectory(batch)
add_subdirectory(bench)
add_subdirectory(chat)
add_subdirectory(status)

quire_program(quire quire_cli_batch quire_cli_bench quire_cli_chat
              quire_cli_serve quire_cli_status)
