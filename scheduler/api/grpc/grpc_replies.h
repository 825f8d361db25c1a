// Writes the responses of inference.proto and health.proto as bytes.

#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_REPLIES_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_REPLIES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/step/ids.h"
#include "scheduler/api/exchange.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/request_path.h"
#include "scheduler/api/served_models.h"
#include "scheduler/engine/engine.h"

namespace quire::scheduler {

inline constexpr std::string_view kInferenceService = "quire.v1.Inference";

// What GetStatus reports beside the engine's status.
struct ServerFacts {
  ServedModels models;
  std::string http_address;
  bool has_chat_template = false;
  std::string settings_identity;
  std::string chat_template_error;
};

enum class Health { kServing, kNotServing, kUnknownService };

// A hash that is equal for servers with the same model and settings.
std::string Fingerprint(const EngineStatus& status, const ServerFacts& facts);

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

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_REPLIES_H_
