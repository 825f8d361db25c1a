#ifndef QUIRE_SCHEDULER_ENGINE_WORKER_ACCEPTOR_H_
#define QUIRE_SCHEDULER_ENGINE_WORKER_ACCEPTOR_H_

#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "common/files.h"
#include "common/listening_socket.h"
#include "common/mutex.h"
#include "scheduler/engine/clock.h"

namespace quire::scheduler {

// Accepts connections to the workers' port, on a thread of its own. gRPC's
// listener would take any number, and stops for good when descriptors run out.
//
// A connection is a stranger until it has shown the secret. Strangers are few,
// may send little, and soon time out. A newcomer evicts the oldest, so that a
// worker can always join. Thread-safe.
class WorkerAcceptor {
 public:
  explicit WorkerAcceptor(ListeningSocket socket)
      : socket_(std::move(socket)) {}

  // `serve` gets each connection that has begun to speak, until Stop returns.
  // Only one thread may call these two.
  void Start(std::function<void(FileDescriptor)> serve);
  void Stop() { thread_ = {}; }

  // Lifts the limits from a connection. `peer` is gRPC's name for it. Peers of
  // a Unix socket have no names, so one vouches for all that are speaking.
  void Trust(std::string_view peer);

 private:
  struct Stranger {
    FileDescriptor socket;  // A duplicate, once gRPC has the connection.
    std::string host;       // These two are as gRPC spells them.
    std::string port;
    Time since;
  };
  using Strangers = std::list<Stranger>;  // Oldest first.

  void Run(const std::stop_token& stop);
  // Waits a moment for events. Returns whether a connection can be accepted.
  bool Poll();
  void Accept();
  void Serve(Stranger stranger);
  // Drops the strangers that have gone, timed out or sent too much.
  void Sweep();
  bool IsFull() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The list whose first stranger may be evicted now, or null.
  Strangers* FindVictim() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EvictOne() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ListeningSocket socket_;
  FileDescriptor wake_;
  // These four belong to the thread.
  std::function<void(FileDescriptor)> serve_;
  Strangers silent_;
  Time next_sweep_;
  Time next_warning_;
  Mutex mutex_;
  Strangers speaking_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_WORKER_ACCEPTOR_H_
