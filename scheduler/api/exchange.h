// The way back from a dialect to its client, over any transport.

#ifndef QUIRE_SCHEDULER_API_EXCHANGE_H_
#define QUIRE_SCHEDULER_API_EXCHANGE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "scheduler/api/caller.h"
#include "scheduler/api/generation.h"

namespace quire::scheduler {

struct Response {
  int status = 200;  // An HTTP status code.
  std::string body;
  std::string_view content_type = "application/json";  // A string literal.
  // Further header lines, each with its CRLF. A client's text must be escaped.
  std::string headers;
  // A literal that a stream repeats while it is silent, as during a long
  // prefill, so that its client does not give up.
  std::string_view ping;

  // The rest describes the response as data, for CallRoute's reply.
  absl::StatusCode code = absl::StatusCode::kOk;
  std::vector<std::string> ignored_fields;
  Usage usage;
  bool cut_short = false;  // The size of the KV pool ended a choice.
};

// Carries one response from a dialect, on any thread, to a transport. No method
// blocks. Once the response has ended or the client has gone, the dialect's
// methods do nothing.
class Exchange {
 public:
  // The argument says how the client went: CANCELLED or DEADLINE_EXCEEDED.
  using Stop = std::function<void(const absl::Status&)>;

  // What the transport has yet to write.
  struct Output {
    std::optional<Response> start;  // With the whole body, if not `streamed`.
    bool streamed = false;
    std::string stream_bytes;
    bool ended = false;

    size_t bytes() const {
      return stream_bytes.size() + (start ? start->body.size() : 0);
    }
  };

  // For a transport that streams. `wake` is called, under a lock, when there is
  // output to Take. The exchange counts each body and stream byte with
  // Caller::AddUnsent. The transport removes from that count what it has taken.
  Exchange(std::shared_ptr<Caller> caller, std::function<void()> wake)
      : caller_(std::move(caller)), wake_(std::move(wake)) {}

  // For a transport that carries only whole responses, which `deliver` gets.
  Exchange(std::shared_ptr<Caller> caller,
           std::function<void(Response)> deliver)
      : caller_(std::move(caller)),
        deliver_(std::move(deliver)),
        wake_([] {}) {}

  const std::shared_ptr<Caller>& caller() const { return caller_; }
  bool can_stream() const { return deliver_ == nullptr; }

  // These two add to the response, whatever it turns out to be.
  void AddHeaders(std::string_view lines);
  void SetIgnoredFields(std::vector<std::string> names);

  // A dialect calls either Respond, or StartStream and then Send.
  void Respond(Response response) { Start(std::move(response), false); }
  void StartStream(Response head) { Start(std::move(head), true); }
  void Send(std::string_view bytes, bool is_last);

  // `stop` runs if the client goes before the response has ended: at once, if
  // it has already gone. `stop` is kept until the response has been written.
  void OnAbandoned(Stop stop);
  bool abandoned() const;

  // The remaining methods are for the transport.
  Output Take();
  // Call this when the response has been written, or the client has gone.
  // `wake` is not called afterwards.
  void Detach(const absl::Status& why = absl::CancelledError());

 private:
  void Start(Response response, bool streamed);
  void Wake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<Caller> caller_;
  const std::function<void(Response)> deliver_;
  mutable Mutex mutex_;
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);  // Null once detached.
  Stop on_abandoned_ ABSL_GUARDED_BY(mutex_);
  absl::Status detached_ ABSL_GUARDED_BY(mutex_);
  std::string headers_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> ignored_fields_ ABSL_GUARDED_BY(mutex_);
  Output output_ ABSL_GUARDED_BY(mutex_);
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;  // Since the last Take.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_EXCHANGE_H_
