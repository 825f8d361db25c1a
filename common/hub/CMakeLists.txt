quire_library(quire_hub PUBLIC quire_common PRIVATE quire_crypto CURL::libcurl)
