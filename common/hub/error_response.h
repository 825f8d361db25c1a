// Reads a response that is an error, as huggingface_hub does.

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
bool MayPass(const HttpResponse& response);

// How long the server asks its client to stay away, if it says.
std::optional<std::chrono::seconds> RequestedWait(const HttpResponse& response);

// Who refused, in its own words, and what to do. Unavailable if it may pass.
absl::Status ExplainRefusal(const HttpResponse& response,
                            const HubSettings& settings,
                            const std::string& repository,
                            const std::string& revision);

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_ERROR_RESPONSE_H_
