// What a program needs to know about a refusal: which field of the request is
// at fault, and why. Both travel in the Status as payloads, and come out as
// `param` and `code` over HTTP and as error details over gRPC. The message is
// only for people, so no code should search it.

#ifndef QUIRE_COMMON_ERROR_DETAILS_H_
#define QUIRE_COMMON_ERROR_DETAILS_H_

#include <string>
#include <string_view>
#include <utility>

#include "common/status.h"

namespace quire {

// The reasons that clients act on. They are public: gRPC sends them as they
// are, and HTTP in lower case, which makes them OpenAI's codes.
namespace reason {
inline constexpr std::string_view kInvalidApiKey = "INVALID_API_KEY";
inline constexpr std::string_view kModelNotFound = "MODEL_NOT_FOUND";
inline constexpr std::string_view kPromptTooLong = "CONTEXT_LENGTH_EXCEEDED";
// The request needs more memory than the server gives to any.
inline constexpr std::string_view kRequestTooLarge = "REQUEST_TOO_LARGE";
// The server is full for now. A RESOURCE_EXHAUSTED without this reason, such as
// gRPC's own for a message that is too large, would only fail again.
inline constexpr std::string_view kOverloaded = "RATE_LIMIT_EXCEEDED";
}  // namespace reason

// Each of these replaces one part of an error and keeps the rest. OK stays OK.
// A field is a path into the request: "top_p", "messages[2].role".
absl::Status WithField(absl::Status error, std::string_view field);
absl::Status WithReason(absl::Status error, std::string_view reason);
absl::Status WithMessage(const absl::Status& error, std::string_view message);

// Both are empty if `error` has none.
std::string FieldOf(const absl::Status& error);
std::string ReasonOf(const absl::Status& error);

// The first name in a field's path: "messages" for "messages[2].role".
inline std::string TopLevelName(const std::string& field) {
  return field.substr(0, field.find_first_of(".["));
}

// An INVALID_ARGUMENT about `field`. The message is the field's name, a space
// and the formatted problem: `InvalidField("top_p", "is {}", top_p)`.
template <typename... Args>
absl::Status InvalidField(std::string_view field,
                          fmt::format_string<Args...> problem, Args&&... args) {
  return WithField(
      InvalidArgument("{} {}", field,
                      fmt::format(problem, std::forward<Args>(args)...)),
      field);
}

// A RESOURCE_EXHAUSTED that is worth retrying later.
template <typename... Args>
absl::Status Overloaded(fmt::format_string<Args...> format, Args&&... args) {
  return WithReason(ResourceExhausted(format, std::forward<Args>(args)...),
                    reason::kOverloaded);
}

}  // namespace quire

#endif  // QUIRE_COMMON_ERROR_DETAILS_H_
