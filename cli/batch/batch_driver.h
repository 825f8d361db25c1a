// Keeps as many of a batch's requests in flight as its server will hold.

#ifndef QUIRE_CLI_BATCH_BATCH_DRIVER_H_
#define QUIRE_CLI_BATCH_BATCH_DRIVER_H_

#include <stop_token>

#include "absl/status/statusor.h"
#include "cli/batch/batch_output.h"
#include "cli/batch/batch_rows.h"
#include "cli/client/grpc_client.h"

namespace quire::cli {

// Asks for each row that `output` lacks, at most `concurrency` at a time, and
// then closes `output`. Reports on stderr, and returns how many rows failed.
//
// A request that is refused for overload is sent again, unless even an idle
// server keeps refusing it. If `stop` is requested or the server is lost, the
// batch fails, and the requests that are still open get no row.
absl::StatusOr<size_t> DriveBatch(const GrpcClient& client, size_t concurrency,
                                  BatchRows& rows, BatchOutput& output,
                                  const std::stop_token& stop);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_BATCH_DRIVER_H_
