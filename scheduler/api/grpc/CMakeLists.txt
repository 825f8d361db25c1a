quire_library(quire_scheduler_grpc
  PUBLIC quire_scheduler_api quire_scheduler_net
  PRIVATE quire_health_proto quire_inference_proto quire_reflection_proto
          quire_rpc_status_proto absl::strings PkgConfig::nghttp2 ZLIB::ZLIB)
