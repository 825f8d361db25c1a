// The gRPC service that workers dial. It carries messages and leaves their
// meaning to WorkerGroup.

#ifndef QUIRE_SCHEDULER_ENGINE_WORKER_SERVER_H_
#define QUIRE_SCHEDULER_ENGINE_WORKER_SERVER_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/flags/service_flags.h"
#include "quire/worker_protocol/worker.pb.h"

namespace quire::scheduler {

// One worker's stream. Thread-safe, never blocks, and does nothing once closed.
class WorkerLink {
 public:
  using Message = std::shared_ptr<const worker_protocol::SchedulerMessage>;

  virtual ~WorkerLink() = default;

  virtual void Send(Message message) = 0;
  // Ends the stream with `status`, dropping the messages not yet on their way.
  virtual void Close(const absl::Status& status) = 0;
};

struct WorkerEvent {
  std::shared_ptr<WorkerLink> link;
  // Empty in a link's last event: its stream has ended.
  std::optional<worker_protocol::WorkerMessage> message;
};

// A worker that is frozen or cut off for this long is lost. That is noticed
// within half as long again.
double SilenceSeconds(const SchedulerFlags& flags);

class WorkerServer {
 public:
  // Called on gRPC's threads, in order for each link, until the server is gone.
  using EventSink = std::function<void(WorkerEvent)>;

  // `address` is HOST:PORT, or a Unix socket as ListeningSocket takes it.
  // `flags` give the secret and TLS; a peer without the secret causes no event.
  static absl::StatusOr<std::unique_ptr<WorkerServer>> Start(
      const std::string& address, const SchedulerFlags& flags, EventSink sink);

  // Gives closed streams a moment to deliver their status, and cuts the rest.
  virtual ~WorkerServer() = default;

  // With the port that was picked.
  virtual const std::string& address() const = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_WORKER_SERVER_H_
