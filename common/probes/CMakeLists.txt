quire_library(quire_probes PUBLIC quire_common)
