quire_library(quire_scheduler_api
  PUBLIC quire_crypto quire_grammar_checker quire_scheduler_core
         quire_scheduler_metrics quire_scheduler_text)
