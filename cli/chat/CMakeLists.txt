pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

quire_library(quire_cli_chat PUBLIC quire_cli_client PRIVATE PkgConfig::libedit)
