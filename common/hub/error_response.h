// Interprets the hub's error responses, as huggingface_hub does.

#ifndef QUIRE_COMMON_HUB_ERROR_RESPONSE_H_
#define QUIRE_COMMON_HUB_ERROR_RESPONSE_H_

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "common/hub/http_client.h"
#include "common/hub/settings.h"

namespace quire {

// Whether the same request may succeed later.
bool IsTransient(const HttpResponse& response);

// How long the server asks the client to wait before retrying, if it says.
std::optional<std::chrono::seconds> RequestedWait(const HttpResponse& response);

// An error that names the server, quotes its message and says what to do. The
// code is Unavailable if the failure is transient.
absl::Status ExplainErrorResponse(const HttpResponse& response,
                                  const HubSettings& settings,
                                  const std::string& repository,
                                  const std::string& revision);

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_ERROR_RESPONSE_H_
