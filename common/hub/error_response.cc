#include "common/hub/error_response.h"

#include <cstdint>
#include <string_view>

#include "common/escape.h"
#include "common/json/reader.h"
#include "common/status.h"
#include "common/text.h"

namespace quire {
namespace {

// The first value of `key` in a header such as `"resolvers";r=0;t=55`.
std::optional<uint32_t> Parameter(std::string_view header,
                                  std::string_view key) {
  for (const std::string_view part : SplitAt(header, ";,")) {
    const std::vector<std::string_view> words = SplitAt(part, "= \t");
    if (words.size() == 2 && words[0] == key) {
      return ParseNumber<uint32_t>(words[1]);
    }
  }
  return std::nullopt;
}

// The server's reason for an error. Empty if it gave none, or only a web page.
std::string ServerMessage(const HttpResponse& response) {
  std::string message = response.Header("x-error-message");
  if (!message.empty()) return message;
  if (const auto json = JsonReader::Parse(response.error_body, ""); json.ok()) {
    return (*json)["error"].As<std::string>().value_or(response.error_body);
  }
  const std::string type = Lowercase(response.Header("content-type"));
  return type.find("html") == std::string::npos ? response.error_body : "";
}

// Returns text such as "HTTP 401: Invalid credentials; request id abc".
std::string Summary(const HttpResponse& response) {
  constexpr size_t kMaxMessageBytes = 400;
  std::string summary = fmt::format("HTTP {}", response.status);
  if (const std::string message = ServerMessage(response); !message.empty()) {
    summary.append(": ").append(Trimmed(message).substr(0, kMaxMessageBytes));
  }
  if (const std::string id = response.Header("x-request-id"); !id.empty()) {
    summary.append("; request id ").append(id, 0, kMaxMessageBytes);
  }
  return Printable(summary);
}

std::string TokenAdvice(const HubSettings& settings) {
  if (settings.token_disabled) {
    return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, so that a token is sent";
  }
  if (settings.token.empty()) return "set HF_TOKEN";
  return fmt::format("check that your token ({}) may read it",
                     settings.token_source);
}

}  // namespace

bool IsTransient(const HttpResponse& response) {
  return response.status == 408 || response.status == 429 ||
         response.status >= 500;
}

std::optional<std::chrono::seconds> RequestedWait(
    const HttpResponse& response) {
  const std::string limit = response.Header("ratelimit");
  std::optional<uint32_t> seconds;
  if (response.status == 429 && Parameter(limit, "r") == 0U) {
    seconds = Parameter(limit, "t");
  }
  if (!seconds) seconds = ParseNumber<uint32_t>(response.Header("retry-after"));
  if (!seconds) return std::nullopt;
  // Wait a second longer, since the server may have rounded down.
  return std::chrono::seconds(int64_t{*seconds} + 1);
}

absl::Status ExplainErrorResponse(const HttpResponse& response,
                                  const HubSettings& settings,
                                  const std::string& repository,
                                  const std::string& revision) {
  const std::string summary = Summary(response);
  const absl::StatusCode plain = IsTransient(response)
                                     ? absl::StatusCode::kUnavailable
                                     : absl::StatusCode::kFailedPrecondition;
  // The rest of a storage URL is a signature, which must not be logged.
  if (!SameOrigin(response.url, settings.endpoint)) {
    return ErrorMaker{plain}("the hub redirected to {}, which answered {}",
                             OriginOf(response.url), summary);
  }
  const std::string code = response.Header("x-error-code");
  if (code == "GatedRepo") {
    return PermissionDenied(
        "the model is gated: ask for access at {}/{}, and {} ({})",
        settings.endpoint, repository, TokenAdvice(settings), summary);
  }
  if (code == "RevisionNotFound") {
    return NotFound("the repository has no revision \"{}\" ({})", revision,
                    summary);
  }
  if (response.status == 401 && !settings.token.empty()) {
    return PermissionDenied(
        "{} refused the token in {} ({}): replace it, or set "
        "HF_HUB_DISABLE_IMPLICIT_TOKEN=1 if the model is public",
        settings.endpoint, settings.token_source, summary);
  }
  // The hub gives the same answer for a missing repository and a private one.
  if (code == "RepoNotFound" || response.status == 401 ||
      response.status == 404) {
    return NotFound(
        "not found at {} ({}): check the spelling, or, if the model is "
        "private or gated, {}",
        settings.endpoint, summary, TokenAdvice(settings));
  }
  if (response.status == 403) {
    return PermissionDenied(
        "{} answered {} (if the model is private or gated, {})",
        settings.endpoint, summary, TokenAdvice(settings));
  }
  return ErrorMaker{plain}("{} answered {}", settings.endpoint, summary);
}

}  // namespace quire
