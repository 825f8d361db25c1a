#include "scheduler/api/grpc/grpc_headers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <utility>

#include "absl/strings/escaping.h"
#include "common/error_details.h"
#include "common/escape.h"
#include "quire/rpc/status.pb.h"
#include "quire/v1/inference.pb.h"
#include "scheduler/api/grpc/message_reader.h"
#include "scheduler/api/header_text.h"

namespace quire::scheduler {
namespace {

constexpr std::string_view kContentType = "application/grpc";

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

std::string EncodeDetails(absl::StatusCode code, const std::string& message,
                          const std::string& reason, const std::string& field) {
  rpc::Status details;
  details.set_code(static_cast<int32_t>(code));
  details.set_message(message);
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
    violation.set_description(message);
    AddDetail(bad_request, details);
  }
  std::string base64 = absl::Base64Escape(details.SerializeAsString());
  base64.erase(base64.find_last_not_of('=') + 1);
  return base64;
}

std::string PercentEncoded(std::string_view message) {
  std::string text = HeaderText(message, message.size(), "%");
  // HTTP/2 forbids a space at either end of a value.
  if (text.ends_with(' ')) text.replace(text.size() - 1, 1, "%20");
  if (text.starts_with(' ')) text.replace(0, 1, "%20");
  return text;
}

}  // namespace

void CallHead::Add(std::string_view name, std::string_view value) {
  using Field = std::optional<std::string> CallHead::*;
  static constexpr std::array<std::pair<std::string_view, Field>, 8> kFields = {
      {{":method", &CallHead::method},
       {":path", &CallHead::path},
       {"content-type", &CallHead::content_type},
       {"grpc-encoding", &CallHead::encoding},
       {"grpc-timeout", &CallHead::timeout},
       {"authorization", &CallHead::authorization},
       {"origin", &CallHead::origin},
       {kRequestIdHeader, &CallHead::request_id}}};
  constexpr size_t kBytesPerHeader = 32;
  bytes += name.size() + value.size() + kBytesPerHeader;
  if (bytes > kMaxMetadataBytes) return;
  for (const auto& [known, field] : kFields) {
    if (name == known && !(this->*field)) (this->*field).emplace(value);
  }
}

int CallHead::HttpStatus() const {
  if (bytes > kMaxMetadataBytes) return 200;  // Some headers were not kept.
  if (method != "POST") return 405;
  if (!content_type || !content_type->starts_with(kContentType)) return 415;
  // gRPC-Web has another framing.
  return (*content_type)[kContentType.size()] == '-' ? 415 : 200;
}

std::optional<std::chrono::nanoseconds> ParseTimeout(std::string_view text) {
  using std::chrono::nanoseconds;
  constexpr std::string_view kLetters = "HMSmun";
  constexpr std::array<nanoseconds, kLetters.size()> kUnits = {
      std::chrono::hours(1),        std::chrono::minutes(1),
      std::chrono::seconds(1),      std::chrono::milliseconds(1),
      std::chrono::microseconds(1), nanoseconds(1)};
  constexpr nanoseconds kLongest = std::chrono::years(10);
  if (text.empty()) return std::nullopt;
  const size_t unit = kLetters.find(text.back());
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), &text.back(), count);
  if (unit == kLetters.npos || error != std::errc() || end != &text.back()) {
    return std::nullopt;
  }
  return kUnits[unit] * std::min<int64_t>(count, kLongest / kUnits[unit]);
}

Headers ResponseHeaders(int http_status) {
  return {{":status", std::to_string(http_status)},
          {"content-type", std::string(kContentType)},
          {"grpc-accept-encoding", std::string(kAcceptedEncodings)}};
}

void AddStatus(const absl::Status& status, Headers& trailers) {
  trailers.emplace_back("grpc-status", std::to_string(status.raw_code()));
  if (status.ok()) return;
  const std::string reason = ReasonOf(status);
  const std::string field = FieldOf(status).substr(0, kMaxFieldBytes);
  const bool has_details = !reason.empty() || !field.empty();
  const std::string message = WellFormed(MessageOf(status).substr(
      0, has_details ? kMaxDetailedMessageBytes : kMaxMessageBytes));
  trailers.emplace_back("grpc-message", PercentEncoded(message));
  if (has_details) {
    trailers.emplace_back("grpc-status-details-bin",
                          EncodeDetails(status.code(), message, reason, field));
  }
}

}  // namespace quire::scheduler
