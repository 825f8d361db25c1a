quire_library(quire_scheduler_text
  PUBLIC quire_hub absl::flat_hash_map
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc quire_crypto)

file(GLOB jinja_sources CONFIGURE_DEPENDS jinja/*.cc jinja/*.h)
target_sources(quire_scheduler_text PRIVATE ${jinja_sources})
if(NOT QUIRE_SANITIZE)
  # Rendering costs little beside tokenizing, and this compiles much sooner.
  set_source_files_properties(${jinja_sources} chat_messages.cc chat_repairs.cc
    chat_template.cc template_files.cc tokenizer_class.cc tokenizer_config.cc
    PROPERTIES COMPILE_OPTIONS -O1)
endif()
