#ifndef QUIRE_WORKER_RUNTIME_MODEL_HOST_H_
#define QUIRE_WORKER_RUNTIME_MODEL_HOST_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/flags/service_flags.h"
#include "quire/worker_protocol/worker.pb.h"
#include "worker/model/forward/decoder.h"
#include "worker/runtime/device.h"
#include "worker/runtime/model_source.h"
#include "worker/runtime/step_runner.h"

namespace quire::worker {

// What a worker keeps from one epoch, and one scheduler, to the next: its back
// end and its share of the weights.
class ModelHost {
 public:
  // Checks the flags. It leaves the model's files alone, since the scheduler
  // says which commit to load.
  static absl::StatusOr<std::unique_ptr<ModelHost>> Create(
      const WorkerCommandLine& flags);

  // For a worker that finds no scheduler: checks the config.json that its own
  // flags name, and fetches no weights.
  absl::Status CheckOwnConfig() const;

  // Checks a scheduler's settings and model, then loads the weights, unless the
  // right ones are there for this number of ranks. No runner may be alive.
  absl::StatusOr<worker_protocol::Loaded> Load(
      const worker_protocol::Welcome& welcome);

  // These are for the settings of the last Load(). Every rank calls them
  // together.
  absl::StatusOr<std::unique_ptr<kernels::Collective>> ConnectNccl(
      const kernels::Rendezvous& rendezvous);
  absl::StatusOr<std::unique_ptr<StepRunner>> Start(
      const worker_protocol::StartEpoch& start,
      kernels::Collective& collective);

  // For rank 0, after Load().
  void SetGrammarVocabulary(GrammarVocabulary vocabulary);

  // What the device has free, or 0 if it does not say. After Load().
  int64_t FreeMemoryBytes() const { return backend_->FreeBytes().value_or(0); }

  const DeviceOptions& device() const { return device_; }

 private:
  explicit ModelHost(const WorkerCommandLine& flags)
      : model_flags_(flags.model),
        rank_(flags.rank),
        local_ranks_(flags.local_ranks) {}

  bool HoldsShardFor(const worker_protocol::Welcome& welcome);
  absl::Status LoadShard(int32_t num_ranks);
  EpochOptions OptionsFor(StepLimits limits) const;
  int64_t GatherElements() const;
  absl::Status PrepareGpu();
  std::string DeviceKind() const;
  worker_protocol::Loaded Describe() const;

  const ModelFlags model_flags_;
  const int rank_;
  const int local_ranks_;
  DeviceOptions device_;

  std::optional<ModelSource> source_;
  ModelConfig config_;
  std::string weights_hash_;

  NumberTypes types_;
  std::unique_ptr<kernels::Backend> backend_;
  std::optional<Model> model_;
  int64_t kv_bytes_limit_ = 0;
  std::unique_ptr<GrammarHost> grammar_host_;  // Only on rank 0.
  EpochOptions options_;
  std::optional<StepLimits> prepared_for_;  // What PrepareGpu() last passed.
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_MODEL_HOST_H_
