quire_library(quire_common FOLDERS json process step
  PUBLIC absl::any_invocable absl::inlined_vector absl::status absl::statusor
         fmt::fmt Threads::Threads
  PRIVATE absl::strings nlohmann_json::nlohmann_json spdlog::spdlog)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS QUIRE_VERSION="${PROJECT_VERSION}")

if(QUIRE_SERVER)
  add_subdirectory(crypto)
  add_subdirectory(flags)
  add_subdirectory(grammar)
  add_subdirectory(hub)
  add_subdirectory(probes)
endif()
