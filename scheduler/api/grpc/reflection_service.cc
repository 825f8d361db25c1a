#include "scheduler/api/grpc/reflection_service.h"

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "common/error_details.h"
#include "common/status.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/text_format.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "quire/v1/inference.pb.h"
#include "scheduler/api/grpc/parsed_size.h"

namespace quire::scheduler {
namespace {

namespace protobuf = google::protobuf;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

protobuf::FileDescriptorProto FileOf(const protobuf::Descriptor& message) {
  protobuf::FileDescriptorProto file;
  message.file()->CopyTo(&file);
  return file;
}

// The earlier version differs only in its name.
protobuf::FileDescriptorProto AsV1Alpha(protobuf::FileDescriptorProto file) {
  std::string text;
  QUIRE_CHECK(protobuf::TextFormat::PrintToString(file, &text));
  absl::StrReplaceAll({{"v1", "v1alpha"}}, &text);
  QUIRE_CHECK(protobuf::TextFormat::ParseFromString(text, &file));
  return file;
}

class ReflectionService {
 public:
  ReflectionService() {
    for (const protobuf::FileDescriptorProto& file :
         {FileOf(*v1::GenerateRequest::descriptor()),
          FileOf(*grpc::health::v1::HealthCheckRequest::descriptor()),
          FileOf(*Request::descriptor()),
          AsV1Alpha(FileOf(*Request::descriptor()))}) {
      // No file imports another, so each is a whole answer.
      QUIRE_CHECK(file.dependency().empty() && pool_.BuildFile(file));
      for (const auto& service : file.service()) {
        services_.push_back(file.package() + "." + service.name());
      }
    }
  }

  void Answer(const std::shared_ptr<GrpcCall>& call,
              const RequestMessage& message) const {
    if (call->caller()->backed_up()) {
      return call->Finish(Overloaded("too many answers are unread"));
    }
    Response response;
    Request& request = *response.mutable_original_request();
    // Protobuf would reserve up to 50 MB for a length that overruns the bytes.
    if (!EstimateParsedBytes(message.bytes, *Request::descriptor()) ||
        !request.ParseFromString(message.bytes)) {
      return call->Finish(InvalidArgument(
          "the request is not a well-formed ServerReflectionRequest"));
    }
    response.set_valid_host(request.host());
    if (const absl::Status found = LookUp(request, response); !found.ok()) {
      auto& error = *response.mutable_error_response();
      error.set_error_code(found.raw_code());
      error.set_error_message(std::string(MessageOf(found)));
    }
    call->Send({response.SerializeAsString()});
  }

 private:
  absl::Status LookUp(const Request& request, Response& response) const {
    switch (request.message_request_case()) {
      case Request::kFileByFilename:
        return Describe(pool_.FindFileByName(request.file_by_filename()),
                        response);
      case Request::kFileContainingSymbol:
        return Describe(
            pool_.FindFileContainingSymbol(request.file_containing_symbol()),
            response);
      case Request::kFileContainingExtension:
        return NotFound("there are no extensions");
      case Request::kAllExtensionNumbersOfType: {
        const std::string& type = request.all_extension_numbers_of_type();
        if (pool_.FindMessageTypeByName(type) == nullptr) {
          return NotFound("there is no such type");
        }
        response.mutable_all_extension_numbers_response()->set_base_type_name(
            type);
        return absl::OkStatus();
      }
      case Request::kListServices:
        for (const std::string& name : services_) {
          response.mutable_list_services_response()->add_service()->set_name(
              name);
        }
        return absl::OkStatus();
      case Request::MESSAGE_REQUEST_NOT_SET:
        break;
    }
    return Unimplemented("the request asks for nothing that is known here");
  }

  static absl::Status Describe(const protobuf::FileDescriptor* file,
                               Response& response) {
    if (file == nullptr) return NotFound("there is no such file or symbol");
    protobuf::FileDescriptorProto described;
    file->CopyTo(&described);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        described.SerializeAsString());
    return absl::OkStatus();
  }

  protobuf::DescriptorPool pool_;
  std::vector<std::string> services_;
};

}  // namespace

void AddReflection(GrpcDispatcher& dispatcher) {
  const GrpcMethod method = {
      .needs_key = false,
      .takes_stream = true,
      .on_message = std::bind_front(&ReflectionService::Answer,
                                    std::make_shared<ReflectionService>())};
  for (const char* version : {"v1", "v1alpha"}) {
    dispatcher.Add(
        fmt::format("/grpc.reflection.{}.ServerReflection/ServerReflectionInfo",
                    version),
        method);
  }
}

}  // namespace quire::scheduler
