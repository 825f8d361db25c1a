quire_library(quire_scheduler_anthropic
  PUBLIC quire_scheduler_dialect
  PRIVATE absl::strings)
