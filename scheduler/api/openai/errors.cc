#include "scheduler/api/openai/errors.h"

#include <string>

#include "common/status.h"
#include "scheduler/api/openai/json_writer.h"
#include "scheduler/core/request.h"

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

// Those of OpenAI's codes that clients act on. Empty for none.
std::string_view CodeOf(int status, std::string_view param) {
  if (status == 401) return "invalid_api_key";
  if (status == 404 && param == "model") return "model_not_found";
  return status == 429 ? "rate_limit_exceeded" : "";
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
  return Describe(status, message, /*param=*/"", CodeOf(status, /*param=*/""));
}

Response ErrorResponse(const absl::Status& error,
                       std::span<const FieldAlias> aliases) {
  const int status = HttpStatusOf(error.code());
  std::string message(MessageOf(error));
  std::string param = message.substr(0, message.find_first_of(" :.["));
  if (!IsKnownField(param)) param.clear();
  for (const FieldAlias& alias : aliases) {
    if (param != alias.served) continue;
    message.replace(0, param.size(), alias.given);
    param = alias.given;
  }
  return Describe(status, message, param,
                  IsPromptTooLong(error) ? "context_length_exceeded"
                                         : CodeOf(status, param));
}

}  // namespace quire::scheduler::openai
