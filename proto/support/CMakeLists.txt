# What the services share in using gRPC itself, whichever protocol they speak.
quire_library(quire_grpc_support
  PUBLIC quire_common gRPC::grpc++
  PRIVATE protobuf::libprotobuf)
