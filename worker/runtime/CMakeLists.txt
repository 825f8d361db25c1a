quire_library(quire_worker_runtime
  PUBLIC quire_worker_model quire_collective quire_kernels_cpu quire_step_codec
  PRIVATE quire_crypto quire_grpc_support ${CMAKE_DL_LIBS})
