quire_library(quire_grammar PUBLIC quire_common PRIVATE absl::strings llguidance)
add_subdirectory(checker)
