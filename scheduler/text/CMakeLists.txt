quire_library(quire_scheduler_text
  FOLDERS chat grammar jinja lark output schema tokenizer
  PUBLIC quire_hub absl::flat_hash_map
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc quire_crypto)

if(NOT QUIRE_SANITIZE)
  # Rendering costs little beside tokenizing, and this compiles much sooner.
  file(GLOB jinja_sources jinja/*.cc)
  set_source_files_properties(${jinja_sources} chat/chat_messages.cc
    chat/chat_repairs.cc chat/chat_template.cc chat/template_files.cc
    chat/call_results.cc chat/compiled_template.cc chat/reasoning_effort.cc
    chat/tool_section.cc
    tokenizer/tokenizer_class.cc tokenizer/tokenizer_config.cc
    PROPERTIES COMPILE_OPTIONS -O1)
endif()
