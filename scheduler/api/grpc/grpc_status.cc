#include "scheduler/api/grpc/grpc_status.h"

#include <string>

#include "common/error_details.h"
#include "common/escape.h"
#include "quire/rpc/status.pb.h"
#include "quire/v1/inference.pb.h"

namespace quire::scheduler {
namespace {

// A chat template's error may quote a whole chat, and a client drops trailers
// that take over 8 KiB once escaped. Details repeat the message twice more.
constexpr size_t kMaxMessageBytes = 2048;
constexpr size_t kMaxDetailedMessageBytes = 512;
constexpr size_t kMaxFieldBytes = 256;

// The API's other layers use HTTP's flat names, such as "top_p". In a gRPC
// request that field is "sampling.top_p".
std::string PathInRequest(const std::string& field) {
  const std::string name = TopLevelName(field);
  if (v1::Sampling::descriptor()->FindFieldByName(name)) {
    return "sampling." + field;
  }
  return v1::Chat::descriptor()->FindFieldByName(name) ? "chat." + field
                                                       : field;
}

void AddDetail(const google::protobuf::Message& detail, rpc::Status& status) {
  rpc::Status::Detail& packed = *status.add_details();
  packed.set_type_url(fmt::format("type.googleapis.com/google.rpc.{}",
                                  detail.GetDescriptor()->name()));
  packed.set_value(detail.SerializeAsString());
}

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  const auto code = static_cast<grpc::StatusCode>(status.code());
  const std::string reason = ReasonOf(status);
  const std::string field = FieldOf(status).substr(0, kMaxFieldBytes);
  if (reason.empty() && field.empty()) {
    return {code, WellFormed(MessageOf(status).substr(0, kMaxMessageBytes))};
  }
  rpc::Status details;
  details.set_code(code);
  details.set_message(
      WellFormed(MessageOf(status).substr(0, kMaxDetailedMessageBytes)));
  if (!reason.empty()) {
    rpc::ErrorInfo info;
    info.set_reason(reason);
    info.set_domain("quire");
    AddDetail(info, details);
  }
  if (!field.empty()) {
    rpc::BadRequest bad_request;
    auto& violation = *bad_request.add_field_violations();
    violation.set_field(PathInRequest(WellFormed(field)));
    violation.set_description(details.message());
    AddDetail(bad_request, details);
  }
  return {code, details.message(), details.SerializeAsString()};
}

}  // namespace quire::scheduler
