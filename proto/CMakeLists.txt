# Generates FILE's messages and service into a library of their own.
function(quire_proto_library name file)
  string(REGEX REPLACE "\\.proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${file})
  set(generated ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
            --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${file}
    DEPENDS ${file})
  add_library(${name} STATIC ${generated})
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${name} PRIVATE -w)
  target_link_libraries(${name} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
endfunction()

quire_proto_library(quire_health_proto grpc/health/v1/health.proto)
quire_proto_library(quire_inference_proto quire/v1/inference.proto)
quire_proto_library(quire_reflection_proto grpc/reflection/v1/reflection.proto)
quire_proto_library(quire_rpc_status_proto quire/rpc/status.proto)
quire_proto_library(quire_worker_proto quire/worker_protocol/worker.proto)

quire_library(quire_step_codec PUBLIC quire_common quire_worker_proto)

add_subdirectory(support)
