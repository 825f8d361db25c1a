// The messages of inference.proto and health.proto, as serialised bytes.

#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_MESSAGES_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_MESSAGES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/step/ids.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/grpc/message_reader.h"
#include "scheduler/api/request_path.h"
#include "scheduler/api/router.h"
#include "scheduler/engine/engine.h"

namespace quire::scheduler {

inline constexpr std::string_view kInferenceService = "quire.v1.Inference";

// What GetStatus reports beside the engine's status.
struct ServerFacts {
  std::string model;
  std::string http_address;
  bool has_chat_template = false;
  std::string settings_identity;
  std::string chat_template_error;
};

struct CallRouteRequest {
  std::string route;
  std::string fingerprint;
  RouteCall call;  // The server has yet to set its id and exchange.
};

enum class Health { kServing, kNotServing, kUnknownService };

// A hash that is equal for servers with the same model and settings.
std::string Fingerprint(const EngineStatus& status, const ServerFacts& facts);

// Fields that a newer inference.proto may have, by number: "sampling.21".
using UnknownFields = std::vector<std::string>;

// Each of these frees the message's bytes. The caller must go on to count the
// result. A message that would take too much memory is refused unparsed.
absl::StatusOr<GenerationRequest> ParseGenerateRequest(RequestMessage& message,
                                                       UnknownFields& unknown);
absl::StatusOr<TokenizeRequest> ParseTokenizeRequest(RequestMessage& message,
                                                     UnknownFields& unknown);
absl::StatusOr<DetokenizeRequest> ParseDetokenizeRequest(
    RequestMessage& message, UnknownFields& unknown);
absl::StatusOr<CallRouteRequest> ParseCallRouteRequest(RequestMessage& message,
                                                       UnknownFields& unknown);
// Returns the session's id.
absl::StatusOr<std::string> ParseReleaseSessionRequest(RequestMessage& message,
                                                       UnknownFields& unknown);
// Returns the name of the service.
absl::StatusOr<std::string> ParseHealthRequest(RequestMessage& message);

// These fail on a message that is too large for Protocol Buffers.
using Serialized = absl::StatusOr<std::string>;
Serialized SerializeReply(const Reply& reply, const std::string& request_id,
                          const RequestPath& path);
Serialized SerializeResponse(Response response, const std::string& request_id);
Serialized SerializeTokens(const std::vector<TokenId>& tokens);
Serialized SerializeText(const std::string& text);
Serialized SerializeStatus(const EngineStatus& status,
                           const ServerFacts& facts);

std::string SerializeHealth(Health health);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_MESSAGES_H_
