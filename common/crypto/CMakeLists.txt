quire_library(quire_crypto
  PUBLIC quire_common PRIVATE OpenSSL::Crypto PkgConfig::xxhash)
