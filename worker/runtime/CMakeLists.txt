quire_library(quire_worker_runtime FOLDERS masks
  PUBLIC quire_worker_model quire_collective quire_kernels_cpu quire_step_codec
         quire_grammar
  PRIVATE quire_crypto quire_grpc_support ${CMAKE_DL_LIBS})
