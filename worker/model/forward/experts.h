#ifndef QUIRE_WORKER_MODEL_FORWARD_EXPERTS_H_
#define QUIRE_WORKER_MODEL_FORWARD_EXPERTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/backend.h"
#include "worker/model/model_config.h"
#include "worker/model/shard_plan.h"
#include "worker/model/weights.h"

namespace quire::worker {

kernels::ExpertLimits ExpertLimitsOf(const ModelConfig& config,
                                     const Shard& shard);

// A mixture of experts, in place of a layer's MLP. A rank has some columns of
// every expert, so all ranks have equal work however the tokens are routed.
// Each rank has the whole router too, and makes the same choices from the same
// input.
class ExpertBlock {
 public:
  // Both must outlive it.
  ExpertBlock(const ModelConfig& config, kernels::Backend& backend)
      : config_(config), backend_(backend) {}

  absl::Status Allocate(int32_t max_tokens);

  // `out` gets this rank's part of the sum. Rows with a negative slot in
  // `cache_slots`, which may be null, are padding and run no expert.
  void Run(const ExpertWeights& weights, const kernels::MatrixView& in,
           const int64_t* cache_slots, const kernels::MatrixView& out);

 private:
  const ModelConfig& config_;
  kernels::Backend& backend_;
  kernels::Buffer logits_;
  kernels::Buffer choices_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FORWARD_EXPERTS_H_
