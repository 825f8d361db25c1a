// All that the engine thread shares with other threads: their messages for it,
// its last published status, and the account of who holds the queue.

#ifndef QUIRE_SCHEDULER_ENGINE_MAILBOX_H_
#define QUIRE_SCHEDULER_ENGINE_MAILBOX_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "scheduler/core/request.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/engine.h"
#include "scheduler/engine/queue_shares.h"
#include "scheduler/engine/worker_server.h"

namespace quire::scheduler {

// Stops one choice of a request, or else cancels the request.
struct EndRequest {
  RequestId request = 0;
  std::optional<int32_t> choice;
};

struct Pause {
  RequestId request = 0;
  bool paused = false;
};

struct SessionRelease {
  TenantId tenant = 0;
  std::string session_id;
  std::function<void(bool)> done;
};

struct Mail {
  std::vector<WorkerEvent> events;
  std::vector<TokenRequest> requests;
  std::vector<RequestId> displaced;
  std::vector<EndRequest> end_requests;
  std::vector<Pause> pauses;
  std::vector<SessionRelease> releases;
  std::shared_ptr<const GrammarVocabulary> vocabulary;
  bool last = false;  // The mailbox is closed.
};

// Thread-safe.
class Mailbox {
 public:
  // `capacity` bounds the sequences that are accepted and unfinished.
  Mailbox(int64_t capacity, EngineStatus status);

  // As Engine::Submit and Engine::CheckRoom.
  absl::Status Post(TokenRequest request);
  absl::Status CheckRoom(const ClientId& client, int32_t num_choices) const;
  void Post(EndRequest order);
  void Post(Pause pause);
  void Post(WorkerEvent event);
  void Post(std::shared_ptr<const GrammarVocabulary> vocabulary);
  // Returns whether the engine thread will get it.
  bool Post(SessionRelease release);
  // Refuses requests and drops other mail from now on.
  void Close();

  std::optional<StepLimits> limits() const;
  EngineStatus status() const;

  // For the engine thread: waits for mail until `deadline`, and takes it.
  Mail Take(Time deadline);
  // A displaced request turned out to have started, and so keeps its room.
  void Spare(RequestId request);
  // New requests get `refusal` unless it is OK. `outputs` are those since the
  // last call.
  void Publish(const EngineStatus& status, const absl::Status& refusal,
               const std::vector<ChoiceOutput>& outputs);

 private:
  template <typename Item>
  bool Append(std::vector<Item> Mail::*list, Item item);
  absl::Status QueueIsFull(int32_t num_choices) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasMail() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t capacity_;

  mutable Mutex mutex_;
  CondVar arrived_;
  Mail mail_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  mutable QueueShares shares_ ABSL_GUARDED_BY(mutex_);
  EngineStatus status_ ABSL_GUARDED_BY(mutex_);
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_MAILBOX_H_
