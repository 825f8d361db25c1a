// What gRPC puts in HTTP/2's headers and trailers.

#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_HEADERS_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_HEADERS_H_

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "scheduler/api/grpc/http2_session.h"

namespace quire::scheduler {

inline constexpr size_t kMaxMetadataBytes = size_t{16} << 10;
inline constexpr std::string_view kRequestIdHeader = "x-request-id";

// The request headers that the server acts on. Of a repeated one, the first.
struct CallHead {
  // Keeps nothing once `bytes` is over kMaxMetadataBytes.
  void Add(std::string_view name, std::string_view value);

  // 200, unless this is no gRPC call at all.
  int HttpStatus() const;

  size_t bytes = 0;  // Of all headers, as HTTP/2 counts them.
  std::optional<std::string> method;
  std::optional<std::string> path;
  std::optional<std::string> content_type;
  std::optional<std::string> encoding;
  std::optional<std::string> timeout;
  std::optional<std::string> authorization;
  std::optional<std::string> origin;
  std::optional<std::string> request_id;
};

// Reads the value of grpc-timeout. Returns nothing if it is malformed. A very
// long timeout is shortened to years, so that it can be added to a time.
std::optional<std::chrono::nanoseconds> ParseTimeout(std::string_view text);

// What every response starts with.
Headers ResponseHeaders(int http_status = 200);

// Adds the trailers that end a call. An error's reason and field (see
// common/error_details.h) become google.rpc.ErrorInfo and google.rpc.BadRequest
// in the standard error details. A long message is cut short.
void AddStatus(const absl::Status& status, Headers& trailers);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_HEADERS_H_
