// The way back from a dialect to its client, over any transport.

#ifndef QUIRE_SCHEDULER_API_EXCHANGE_H_
#define QUIRE_SCHEDULER_API_EXCHANGE_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/mutex.h"

namespace quire::scheduler {

struct Response {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";  // A constant.
  // Further header lines, each with its CRLF. A client's text must be escaped.
  std::string headers;
};

// Carries one response from any thread to its connection. No method waits, and
// once the response has ended or the client has gone they all do nothing.
class Exchange {
 public:
  // What the connection has yet to write.
  struct Output {
    std::optional<Response> start;  // With the whole body, if not `streamed`.
    bool streamed = false;
    std::string stream_bytes;
    bool ended = false;
  };

  // `wake` tells the connection that there is output. A stream that is sent
  // more while `max_unsent_bytes` wait has overflowed.
  Exchange(std::function<void()> wake, size_t max_unsent_bytes)
      : max_unsent_bytes_(max_unsent_bytes), wake_(std::move(wake)) {}

  // Header lines for the response, whatever it turns out to be.
  void AddHeaders(std::string_view lines);

  // Either the whole response,
  void Respond(Response response) { Start(std::move(response), false); }
  // or its headers, and then its body in pieces.
  void StartStream(Response head) { Start(std::move(head), true); }
  void Send(std::string_view bytes, bool is_last);

  // `stop` runs if the client goes before the response has ended: at once, if
  // it has already gone. It is kept until the response has been written.
  void OnAbandoned(std::function<void()> stop);
  bool abandoned() const;

  // The rest is for the connection.
  Output Take();
  bool overflowed() const;
  // After this, `wake` is not called again.
  void Detach();

 private:
  void Start(Response response, bool streamed);
  void Wake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_unsent_bytes_;
  mutable Mutex mutex_;
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);  // Null once detached.
  std::function<void()> on_abandoned_ ABSL_GUARDED_BY(mutex_);
  std::string headers_ ABSL_GUARDED_BY(mutex_);
  Output output_ ABSL_GUARDED_BY(mutex_);
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;  // Since the last Take.
  bool overflowed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_EXCHANGE_H_
