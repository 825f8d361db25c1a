quire_library(quire_scheduler_metrics
  PUBLIC quire_scheduler_core prometheus-cpp::core)
