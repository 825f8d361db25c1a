// Reads the requests of inference.proto and health.proto from their bytes.

#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_REQUESTS_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_REQUESTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/grpc/message_reader.h"
#include "scheduler/api/lease_meter.h"
#include "scheduler/api/router.h"

namespace quire::scheduler {

struct CallRouteRequest {
  std::string route;
  std::string fingerprint;
  RouteCall call;  // The server has yet to set its id and exchange.
};

// Fields that a newer inference.proto may have, by number: "sampling.99".
using UnknownFields = std::vector<std::string>;

// What the service needs from a message of any type, beside its request.
struct Envelope {
  std::string model;  // Empty if the message names none.
  UnknownFields unknown;
  // Leases the trees of the message's JSON texts, if it may have any.
  std::optional<LeaseMeter> json_meter;
};

// Each of these frees the message's bytes. The caller must go on to count the
// result. A message that would take too much memory is refused unparsed.
absl::StatusOr<GenerationRequest> ParseGenerateRequest(RequestMessage& message,
                                                       Envelope& envelope);
absl::StatusOr<TokenizeRequest> ParseTokenizeRequest(RequestMessage& message,
                                                     Envelope& envelope);
absl::StatusOr<DetokenizeRequest> ParseDetokenizeRequest(
    RequestMessage& message, Envelope& envelope);
absl::StatusOr<CallRouteRequest> ParseCallRouteRequest(RequestMessage& message,
                                                       Envelope& envelope);
// Returns the session's id.
absl::StatusOr<std::string> ParseReleaseSessionRequest(RequestMessage& message,
                                                       Envelope& envelope);
// Returns the name of the service.
absl::StatusOr<std::string> ParseHealthRequest(RequestMessage& message);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_REQUESTS_H_
