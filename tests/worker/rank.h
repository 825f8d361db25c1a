// One rank of a tiny model, driven by plans that a test writes itself.

#ifndef QUIRE_TESTS_WORKER_RANK_H_
#define QUIRE_TESTS_WORKER_RANK_H_

#include <memory>
#include <optional>

#include "kernels/collective/connect.h"
#include "tests/worker/tiny_model.h"
#include "worker/runtime/step_runner.h"

namespace quire::worker {

inline constexpr uint64_t kEpoch = 3;
inline constexpr int kNumBlocks = 400;
inline constexpr int kMaxLength = 96;
inline constexpr int kBudget = 90;

// Change `options` at will, then Start().
struct Rank {
  absl::Status Start(const TempFolder& folder, int block_size,
                     const kernels::CollectiveOptions& group = {},
                     const kernels::Rendezvous& rendezvous = {}) {
    QUIRE_ASSIGN_OR_RETURN(
        model, LoadModel(folder, *backend, group.rank, group.num_ranks));
    QUIRE_ASSIGN_OR_RETURN(collective, ConnectCpuCollective(group, rendezvous));
    options.kv = KvLayout::Of(model.config.layers,
                              {kv_dtype.value_or(backend->activation_dtype()),
                               block_size, model.shard.kv_heads.count,
                               model.config.head_dim, model.config.latent.dim});
    options.limits.vocab_size = model.config.vocab_size;
    options.limits.block_size = block_size;
    options.limits.cache_groups = options.kv.Specs();
    QUIRE_ASSIGN_OR_RETURN(
        runner, StepRunner::Create(options, model, *backend, *collective));
    return absl::OkStatus();
  }

  absl::StatusOr<StepResult> AwaitResult() const {
    while (true) {
      QUIRE_ASSIGN_OR_RETURN(const auto result, runner->TakeResult());
      if (result) return *result;
    }
  }

  absl::StatusOr<StepResult> Run(const StepPlan& plan) const {
    QUIRE_RETURN_IF_ERROR(runner->Launch(plan));
    return AwaitResult();
  }

  std::unique_ptr<kernels::Backend> backend;
  EpochOptions options = {.epoch = kEpoch,
                          .limits = {.max_model_len = kMaxLength,
                                     .max_seqs = 4,
                                     .max_batch_tokens = kBudget,
                                     .num_blocks = kNumBlocks}};
  std::optional<kernels::DType> kv_dtype;
  Model model;
  std::unique_ptr<kernels::Collective> collective;
  std::unique_ptr<StepRunner> runner;
};

inline SlotStart Prompt(SlotId slot, int length) {
  SlotStart start = {.slot = slot,
                     .generation = 7,
                     .prompt_length = length,
                     .sampling = {.knobs = {.temperature = 0}, .logprobs = 2}};
  for (int i = 0; i < length; ++i) start.tokens.push_back(1 + i * 37 % 100);
  return start;
}

}  // namespace quire::worker

#endif  // QUIRE_TESTS_WORKER_RANK_H_
