quire_library(quire_cli_batch PUBLIC quire_cli_client
  PRIVATE quire_crypto quire_hub)
