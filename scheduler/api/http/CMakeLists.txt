quire_library(quire_scheduler_http
  PUBLIC quire_scheduler_net
  PRIVATE quire_scheduler_openai Boost::headers)
