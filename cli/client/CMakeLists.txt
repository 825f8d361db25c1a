quire_library(quire_cli_client
  PUBLIC quire_cli_serve quire_inference_proto
  PRIVATE quire_crypto quire_rpc_status_proto)
quire_optimise_sources(grpc_client.cc)
