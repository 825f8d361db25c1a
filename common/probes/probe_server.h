#ifndef QUIRE_COMMON_PROBES_PROBE_SERVER_H_
#define QUIRE_COMMON_PROBES_PROBE_SERVER_H_

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire {

// Answers GET /health and GET /ready with 200 or 503, for programs that have no
// other use for HTTP. It reads a request's head, replies and hangs up.
class ProbeServer {
 public:
  // These are called on the server's own thread.
  struct Checks {
    std::function<bool()> healthy;
    std::function<bool()> ready;
  };

  // Logs where it listens. Port 0 picks a free one; a negative one gives null.
  static absl::StatusOr<std::unique_ptr<ProbeServer>> Start(
      const std::string& host, int port, Checks checks);

  ~ProbeServer();

 private:
  struct Connection {
    FileDescriptor socket;
    std::string head;
  };

  ProbeServer(FileDescriptor listener, FileDescriptor stop, Checks checks);

  void Run();
  void Accept();
  // Returns whether the connection is done with.
  bool Read(Connection* connection) const;
  std::string_view StatusFor(std::string_view head) const;

  const FileDescriptor listener_;
  const FileDescriptor stop_;
  const Checks checks_;
  std::deque<Connection> connections_;  // The oldest first.
  std::thread thread_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_PROBES_PROBE_SERVER_H_
