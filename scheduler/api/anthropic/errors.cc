#include "scheduler/api/anthropic/errors.h"

#include <optional>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/api/dialect/errors.h"
#include "scheduler/api/dialect/json_writer.h"
#include "scheduler/core/prompt_length.h"

namespace quire::scheduler::anthropic {
namespace {

std::string_view TypeOf(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 408:
      return "timeout_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

Response Describe(Response response, std::string_view message) {
  dialect::JsonWriter json(response.body);
  json.OpenObject().Key("type").String("error").Key("error").OpenObject();
  json.Key("type").String(TypeOf(response.status));
  json.Key("message").String(message).CloseObject().CloseObject();
  return response;
}

}  // namespace

Response ErrorResponse(const absl::Status& error) {
  Response head = dialect::ErrorHead(error);
  if (ReasonOf(error) == reason::kRequestTooLarge) head.status = 413;
  const std::optional<PromptLength> length = PromptLengthOf(error);
  if (!length) return Describe(std::move(head), MessageOf(error));
  // Agents know by these words to compact their history, and by how much.
  return Describe(std::move(head),
                  fmt::format("prompt is too long: {} tokens > {} maximum. {}",
                              length->tokens, length->limit, MessageOf(error)));
}

Response ErrorResponse(int status, std::string_view message) {
  return Describe(dialect::ErrorHead(status), message);
}

}  // namespace quire::scheduler::anthropic
