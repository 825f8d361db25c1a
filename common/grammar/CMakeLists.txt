quire_library(quire_grammar PUBLIC quire_common PRIVATE llguidance)
add_subdirectory(checker)
