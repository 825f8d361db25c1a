#include "scheduler/api/openai/errors.h"

#include <string>

#include "common/error_details.h"
#include "common/text.h"
#include "scheduler/api/dialect/errors.h"
#include "scheduler/api/dialect/json_writer.h"

namespace quire::scheduler::openai {
namespace {

std::string_view TypeOf(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

Response Describe(Response head, std::string_view message,
                  std::string_view param, std::string_view code) {
  dialect::JsonWriter json(head.body);
  json.OpenObject().Key("error").OpenObject();
  json.Key("message").String(message).Key("type").String(TypeOf(head.status));
  json.Key("param").StringOrNull(param);
  json.Key("code").StringOrNull(code);
  json.CloseObject().CloseObject();
  return head;
}

}  // namespace

Response ErrorResponse(int status, std::string_view message) {
  return Describe(dialect::ErrorHead(status), message, /*param=*/"",
                  /*code=*/"");
}

Response ErrorResponse(const absl::Status& error) {
  return Describe(dialect::ErrorHead(error), MessageOf(error),
                  TopLevelName(FieldOf(error)), Lowercase(ReasonOf(error)));
}

}  // namespace quire::scheduler::openai
