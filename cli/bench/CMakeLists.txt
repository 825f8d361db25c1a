quire_library(quire_cli_bench PUBLIC quire_cli_client PRIVATE CURL::libcurl)
quire_optimise_sources(completion_stream.cc load_driver.cc load_statistics.cc)
