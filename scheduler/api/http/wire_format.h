// Parses and writes HTTP/1.1. Beast's heavy headers stay behind this one.

#ifndef QUIRE_SCHEDULER_API_HTTP_WIRE_FORMAT_H_
#define QUIRE_SCHEDULER_API_HTTP_WIRE_FORMAT_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "scheduler/api/exchange.h"
#include "scheduler/api/http/output_queue.h"
#include "scheduler/api/http/request.h"

namespace quire::scheduler::http {

// What a request's head says about how to answer it.
struct Framing {
  bool http_1_0 = false;
  bool keep_alive = false;
  bool head_only = false;
};

// Reads one request from bytes as they come.
class RequestReader {
 public:
  enum class Progress {
    kNeedsMore,
    kHead,  // Returned once, when all but the body has been read.
    kWhole,
    kRefused,
  };

  static std::unique_ptr<RequestReader> Create(size_t max_head_bytes,
                                               size_t max_body_bytes);
  virtual ~RequestReader() = default;

  // Consumes what it can from the front of `bytes`. The caller must offer the
  // rest again. After kNeedsMore, the rest is shorter than `max_head_bytes`.
  virtual Progress Read(std::string_view& bytes) = 0;

  virtual Request& request() = 0;
  virtual Framing framing() const = 0;

  // How much of the head has been consumed.
  virtual size_t head_bytes() const = 0;

  // These three are valid after kHead.
  virtual bool has_body() const = 0;
  virtual std::optional<size_t> body_bytes() const = 0;  // None if chunked.
  virtual bool expects_continue() const = 0;

  // Valid after kRefused.
  virtual const HttpError& refusal() const = 0;
};

inline constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

// These append to `wire`. HTTP/1.0 has no chunks, so its stream must end by
// closing the connection.
void WriteResponse(Response response, Framing framing, OutputQueue& wire);
void WriteStreamHead(const Response& head, Framing framing, OutputQueue& wire);
void WriteStreamBytes(std::string bytes, bool is_last, Framing framing,
                      OutputQueue& wire);

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_WIRE_FORMAT_H_
