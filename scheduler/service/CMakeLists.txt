quire_library(quire_scheduler_service
  PUBLIC quire_common
  PRIVATE quire_grpc_support quire_scheduler_anthropic quire_scheduler_engine
          quire_scheduler_grpc quire_scheduler_http quire_scheduler_openai
          quire_scheduler_responses quire_step_codec)
# It runs once: it only starts and stops the other parts.
target_compile_options(quire_scheduler_service PRIVATE -O0)
