quire_library(quire_worker_model FOLDERS checkpoint families forward
  PUBLIC quire_hub quire_kernels quire_kernels_cpu PRIVATE quire_crypto)
