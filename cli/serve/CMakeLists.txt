quire_library(quire_cli_serve PUBLIC quire_cli
  PRIVATE quire_crypto quire_hub quire_probes)
