#ifndef QUIRE_WORKER_MODEL_FORWARD_ATTENTION_BLOCK_H_
#define QUIRE_WORKER_MODEL_FORWARD_ATTENTION_BLOCK_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/backend.h"
#include "worker/model/forward/decoder_inputs.h"
#include "worker/model/forward/matrix_arena.h"

namespace quire::worker {

// A layer's attention, plain or latent, from its normed input to what its
// output projection takes. One instance serves every layer in turn.
class AttentionBlock {
 public:
  // The references must outlive it. Allocate() comes before any other call.
  AttentionBlock(const Model& model, kernels::Backend& backend)
      : model_(model), backend_(backend), arena_(backend) {}

  absl::Status Allocate(const kernels::OperandLimits& limits);

  void BeginStep(const DecoderInputs& inputs);
  // Makes the step's queries, and stores its K and V. It first runs `chain`,
  // which ends with the norm of its input.
  void Store(int32_t layer, const kernels::MatmulChainParams& chain,
             const LayerCache& cache, const GroupInputs& group);
  // Attends from the last Store()'s queries. The result lasts until the next.
  kernels::MatrixView Attend(int32_t layer, const LayerCache& cache,
                             const GroupInputs& group);
  // Only the outputs' rows of the last Attend()'s result.
  kernels::MatrixView OutputRows(const DecoderInputs& inputs);

 private:
  absl::Status UploadFrequencies();

  void StorePlain(const LayerWeights& weights, kernels::MatmulChainParams chain,
                  kernels::RopeStoreParams params);
  void StoreLatent(const LayerWeights& weights,
                   const kernels::MatmulChainParams& chain,
                   kernels::LatentStoreParams params);

  kernels::MatrixView StepRows(const kernels::MatrixView& view) const {
    return view.Rows(0, num_tokens_);
  }
  kernels::MatmulParams Qkv(const LayerWeights& weights,
                            const kernels::MatrixView& normed) const;
  kernels::MatrixView RotationsOf(int32_t rope) const;
  kernels::KvCacheView WithScales(int32_t layer, const LayerCache& cache) const;

  const Model& model_;
  kernels::Backend& backend_;
  MatrixArena arena_;
  kernels::MatrixView frequencies_;  // One row of RopeFrequencies() per RoPE.
  int32_t num_tokens_ = 0;

  // One row per token.
  kernels::MatrixView rotations_;  // Each RoPE's, side by side.
  kernels::MatrixView projected_;  // Begins with the outputs of `qkv`.
  kernels::MatrixView attended_;
  // What the attention kernel reads and writes. Only latent attention has
  // memory of its own for them.
  kernels::MatrixView queries_;
  kernels::MatrixView results_;
  kernels::MatrixView low_rank_;  // The queries, if there is a query rank.
  kernels::MatrixView low_rank_normed_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FORWARD_ATTENTION_BLOCK_H_
