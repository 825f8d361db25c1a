#ifndef QUIRE_WORKER_RUNTIME_SCHEDULER_LINK_H_
#define QUIRE_WORKER_RUNTIME_SCHEDULER_LINK_H_

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "common/flags/service_flags.h"
#include "common/step/plan.h"
#include "quire/worker_protocol/worker.pb.h"
#include "worker/runtime/watchdog.h"

namespace quire::worker {

// Where the scheduler is, and how the two come to trust each other.
struct LinkOptions {
  // Reads the secret and the certificates.
  static absl::StatusOr<LinkOptions> Load(const WorkerCommandLine& flags);

  std::string address;  // HOST:PORT or unix:PATH.
  std::string secret;
  std::string trusted_certificates;  // PEM. Empty for plaintext.
};

// One stream to the scheduler, as the calls of worker.proto's dialogue. A
// thread of its own reads and decodes, so that the next plan is at hand when a
// step ends. One thread makes the calls; they wait without using the CPU, and
// fail once the stream has ended.
class SchedulerLink : public StreamControl {
 public:
  // If nobody answers, ReportJoin fails.
  static std::shared_ptr<SchedulerLink> Dial(const LinkOptions& options);

  virtual absl::StatusOr<worker_protocol::Welcome> ReportJoin(
      int32_t rank, uint64_t identity) = 0;
  virtual absl::StatusOr<worker_protocol::StartEpoch> ReportLoaded(
      const worker_protocol::Loaded& loaded) = 0;
  // One round of a kernels::Rendezvous.
  virtual absl::StatusOr<std::vector<std::string>> Exchange(
      const std::string& offer) = 0;
  virtual void ReportReady(const std::string& collective,
                           int64_t free_memory_bytes) = 0;
  virtual void ReportFreeMemory(int64_t bytes) = 0;
  virtual void ReportSaturatedKv(uint64_t count) = 0;
  // What the scheduler sends while the group serves.
  using Order = std::variant<StepPlan, GrammarVocabulary>;
  // Whether NextOrder() would return without waiting.
  virtual bool HasOrder() = 0;
  virtual absl::StatusOr<Order> NextOrder() = 0;
  // These return before their message is written, and keep their order.
  virtual void ReportResult(StepResult result) = 0;
  virtual void ReportMaskReady(const ConstrainedChoice& ready) = 0;

  // Calls `callback` when the stream ends, on the reading thread; or now, if it
  // has ended. The link keeps it until it is destroyed.
  virtual void OnEnd(std::function<void()> callback) = 0;

  struct Ending {
    // Whether the stream was still open, so that `failure` was its cause and
    // not its effect.
    bool failure_sent = false;
    // The stream's status: what to do next. UNAUTHENTICATED also stands for a
    // scheduler that is not trusted.
    absl::Status status;
  };

  // Sends `failure` if the stream is open, and ends it. The last call.
  virtual Ending Close(const absl::Status& failure) = 0;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_SCHEDULER_LINK_H_
