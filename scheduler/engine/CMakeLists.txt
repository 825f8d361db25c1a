quire_library(quire_scheduler_engine
  PUBLIC quire_scheduler_core
  PRIVATE quire_crypto quire_grpc_support quire_step_codec)
