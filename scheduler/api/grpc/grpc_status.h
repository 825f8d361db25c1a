#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_STATUS_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_STATUS_H_

#include "absl/status/status.h"
#include "grpcpp/support/status.h"

namespace quire::scheduler {

// The status that ends a public call. An error's reason and field (see
// common/error_details.h) become google.rpc.ErrorInfo and google.rpc.BadRequest
// in the standard error details. A long message is cut short.
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_STATUS_H_
