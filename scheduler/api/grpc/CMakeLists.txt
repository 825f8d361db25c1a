quire_library(quire_scheduler_grpc
  PUBLIC quire_scheduler_api
  PRIVATE quire_grpc_support quire_health_proto quire_inference_proto
          quire_rpc_status_proto gRPC::grpc++_reflection)
