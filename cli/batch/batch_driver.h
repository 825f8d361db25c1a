// Keeps as many of a batch's requests in flight as its server will hold.

#ifndef QUIRE_CLI_BATCH_BATCH_DRIVER_H_
#define QUIRE_CLI_BATCH_BATCH_DRIVER_H_

#include <functional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "cli/batch/batch_rows.h"
#include "cli/client/grpc_client.h"

namespace quire::cli {

struct BatchWork {
  size_t size = 0;
  size_t concurrency = 0;  // The most requests in flight.
  // Whether a request has its answer already, and is not to be sent.
  std::function<bool(size_t index)> is_done;
  // May be called again for a request that met an overload.
  std::function<absl::StatusOr<v1::CallRouteRequest>(size_t index)> request;
  // Called once per request, in any order.
  std::function<void(size_t index, const RowResult&)> on_result;
  // Called after each group of results, and several times a second. Returning
  // an error ends the batch.
  std::function<absl::Status()> on_tick;
  // Whether the server has other clients' work.
  std::function<bool()> server_is_busy;
};

// A request that is refused for overload is sent again, unless even an idle
// server refuses it. If `stop` is requested or the server is lost, the batch
// fails, and the requests that are still open get no result.
absl::Status DriveBatch(RouteCalls& calls, const BatchWork& work,
                        const std::stop_token& stop);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_BATCH_DRIVER_H_
