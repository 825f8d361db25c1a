#include "scheduler/api/openai/errors.h"

#include <string>

#include "common/error_details.h"
#include "common/text.h"
#include "scheduler/api/openai/json_writer.h"

namespace quire::scheduler::openai {
namespace {

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kUnimplemented:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

std::string_view TypeOf(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

Response Describe(int status, std::string_view message, std::string_view param,
                  std::string_view code) {
  Response response = {.status = status};
  JsonWriter json(response.body);
  json.OpenObject().Key("error").OpenObject();
  json.Key("message").String(message).Key("type").String(TypeOf(status));
  json.Key("param").StringOrNull(param);
  json.Key("code").StringOrNull(code);
  json.CloseObject().CloseObject();
  if (status == 401) response.headers = "WWW-Authenticate: Bearer\r\n";
  if (status == 429 || status == 503) response.headers = "Retry-After: 1\r\n";
  return response;
}

}  // namespace

Response ErrorResponse(int status, std::string_view message) {
  return Describe(status, message, /*param=*/"", /*code=*/"");
}

Response ErrorResponse(const absl::Status& error,
                       std::span<const FieldAlias> aliases) {
  std::string message(MessageOf(error));
  std::string param = TopLevelName(FieldOf(error));
  for (const FieldAlias& alias : aliases) {
    if (param != alias.served) continue;
    // InvalidField puts the field's name first.
    if (message.starts_with(param)) {
      message.replace(0, param.size(), alias.given);
    }
    param = alias.given;
  }
  Response response = Describe(HttpStatusOf(error.code()), message, param,
                               Lowercase(ReasonOf(error)));
  response.code = error.code();
  return response;
}

}  // namespace quire::scheduler::openai
