#ifndef QUIRE_SCHEDULER_API_GRPC_HTTP2_SESSION_H_
#define QUIRE_SCHEDULER_API_GRPC_HTTP2_SESSION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct nghttp2_session;

namespace quire::scheduler {

using StreamId = int32_t;
// Each name is a string literal, in lower case.
using Headers = std::vector<std::pair<std::string_view, std::string>>;

// The server's side of HTTP/2, from bytes to events and back. It has no socket,
// clock or thread, and keeps no request's data. Not thread-safe.
class Http2Session {
 public:
  // Events come within Receive and Send, and may call any method but those two.
  class Listener {
   public:
    virtual ~Listener() = default;

    // A request's headers come together, with no other stream's in between.
    // Returning false from OnHeader resets the stream.
    virtual void OnHeadersStart() = 0;
    virtual bool OnHeader(std::string_view name, std::string_view value) = 0;
    virtual void OnHeadersEnd(StreamId id) = 0;

    virtual void OnData(StreamId id, std::string_view bytes) = 0;
    virtual void OnRequestEnd(StreamId id) = 0;
    // Fills the front of `buffer` with the response's body, and returns how
    // much. After a 0 it is not asked again until ResumeBody.
    virtual size_t ReadBody(StreamId id, std::span<char> buffer) = 0;
    virtual void OnStreamClosed(StreamId id) = 0;
  };

  // `max_header_bytes` is only announced: the listener enforces it.
  Http2Session(Listener& listener, size_t max_header_bytes);
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;

  // Both return false if the connection must be closed at once.
  bool Receive(std::string_view bytes);
  // Appends frames until there are no more, or `output` has `enough` bytes.
  bool Send(std::string& output, size_t enough);

  // Whether nothing is left to receive or to send, ever.
  bool finished() const;
  // Frames that wait to be sent, apart from those of bodies.
  size_t queued_frames() const;
  // The memory that it holds now.
  size_t bytes() const { return bytes_; }

  void StartResponse(StreamId id, const Headers& headers);
  void ResumeBody(StreamId id);
  // Both end the stream, and tell a client that is still sending to stop.
  void SendTrailers(StreamId id, const Headers& trailers);
  void RespondWithoutBody(StreamId id, const Headers& headers);
  void Cancel(StreamId id);

  // Both tell the client to open no more streams. After the first, those that
  // were on their way are still taken.
  void AnnounceGoAway();
  void GoAway();

 private:
  size_t bytes_ = 0;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_HTTP2_SESSION_H_
