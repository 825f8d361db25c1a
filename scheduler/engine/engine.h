// Turns requests in token ids into tokens: one thread that owns the scheduling
// core and drives the workers, which dial in over gRPC.

#ifndef QUIRE_SCHEDULER_ENGINE_ENGINE_H_
#define QUIRE_SCHEDULER_ENGINE_ENGINE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/client_id.h"
#include "common/flags/service_flags.h"
#include "common/hub/model_version.h"
#include "common/step/constraint.h"
#include "scheduler/core/request.h"
#include "scheduler/core/stats.h"

namespace quire::scheduler {

struct EngineOptions {
  SchedulerFlags flags;
  std::string worker_listen;  // HOST:PORT or unix:PATH. Port 0 picks one.
  ModelVersion model;
  // When two workers want one rank, how long its holder has to answer a probe
  // or to leave.
  double duplicate_rank_seconds = 5;
  // A worker that wants to leave is released once no request has run for this
  // long. The wait is for requests that are still on their way to the engine.
  double release_quiet_seconds = 1;
};

// A step whose result has come back.
struct StepRecord {
  uint64_t epoch = 0;
  uint64_t step = 0;
  std::chrono::steady_clock::time_point submitted;
  std::chrono::steady_clock::time_point answered;
  int32_t num_sequences = 0;
  int32_t num_tokens = 0;
  int32_t token_budget = 0;
  // Rank 0's time in the step, and its wait before it.
  double busy_seconds = 0;
  double idle_seconds = 0;
};

// These run on the engine thread, with no lock held, from Create (perhaps
// before it returns) to the end of Shutdown. They must return quickly, and may
// call any method of the engine but Shutdown. Any may be left empty.
struct EngineCallbacks {
  // All the output of one turn of the loop, so about one call per step. The
  // status already reflects it.
  std::function<void(std::vector<ChoiceOutput>)> on_outputs;
  // True when the workers begin to serve, false when they cease to.
  std::function<void(bool)> on_ready_changed;
  // The engine can never serve, and has stopped. Called at most once.
  std::function<void(absl::Status)> on_fatal_error;
  // The status already reflects it.
  std::function<void(const StepRecord&)> on_step;
};

struct RankStatus {
  bool connected = false;
  std::string device;  // With its number types.
  int64_t weight_bytes = 0;
  int64_t kv_bytes_per_block = 0;
  int64_t free_memory_bytes = 0;  // Of its device, as last reported.
};

struct EngineStatus {
  bool ready = false;
  StepLimits limits;           // Sizes are 0 until first ready.
  std::string model_identity;  // Empty until first ready.
  std::string collective;
  std::string number_types;
  std::vector<RankStatus> ranks;  // By rank.
  int64_t recoveries = 0;         // Epochs that served, after the first.
  SchedulerStats stats;
  // Taken out of `stats`, so that a copy is cheap however many there are. Null
  // until first ready.
  std::shared_ptr<const std::vector<TenantStats>> tenants;
  // Elements of K and V beyond the range of the cache's type, over all ranks.
  uint64_t saturated_kv = 0;
};

// Thread-safe. No method but Shutdown waits for the engine thread or a worker.
class Engine {
 public:
  // Listens for workers and returns. An address in use is an error, and so is
  // one that others could reach with no secret.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(
      const EngineOptions& options, EngineCallbacks callbacks);

  // Shuts down.
  virtual ~Engine() = default;

  // Call it once, before submitting a request that has a grammar or a thinking
  // budget. Without it, those fail.
  virtual void SetGrammarVocabulary(
      std::shared_ptr<const GrammarVocabulary> vocabulary) = 0;

  // Accepts all of a request's choices, or none:
  // - UNAVAILABLE before the engine is first ready, after Shutdown, and once
  //   workers have been away for --outage-timeout (until then requests queue);
  // - INVALID_ARGUMENT as CheckRequest says, and for more choices than even an
  //   empty queue takes;
  // - RESOURCE_EXHAUSTED if more than `max_seqs + max_waiting` sequences would
  //   be unfinished, and the client has had its share (see QueueShares).
  // Until it has had a slot, an accepted request may be displaced by that of a
  // client with less. It then fails with RESOURCE_EXHAUSTED too.
  virtual absl::Status Submit(TokenRequest request) = 0;

  // Returns the RESOURCE_EXHAUSTED that Submit would give now, or else OK, so
  // that a request can be refused before it costs any work. Reserves nothing.
  virtual absl::Status CheckRoom(const ClientId& client,
                                 int32_t num_choices) const = 0;

  // A paused request generates nothing, beyond tokens already on their way.
  virtual void SetPaused(RequestId request, bool paused) = 0;

  // These end all of a request's choices as kCancelled, and one as kStopped.
  // Tokens already on their way still arrive. What has ended stays as it ended.
  virtual void Cancel(RequestId request) = 0;
  virtual void Stop(RequestId request, int32_t choice) = 0;

  // Unpins a session's blocks, and then tells `done`, on any thread, whether
  // the tenant had such a session. The status already reflects it.
  virtual void ReleaseSession(TenantId tenant, const std::string& session_id,
                              const std::function<void(bool)>& done) = 0;

  // Returns nothing until the engine is first ready, and one value from then
  // on.
  virtual std::optional<StepLimits> GetLimits() const = 0;

  // Returns the status as of the loop's last turn.
  virtual EngineStatus GetStatus() const = 0;

  // Where workers dial, with the port that was picked.
  virtual const std::string& worker_address() const = 0;

  // Fails unfinished choices with UNAVAILABLE, tells the workers to exit and
  // waits for the thread. Idempotent.
  virtual void Shutdown() = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_ENGINE_H_
