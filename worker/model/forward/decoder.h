#ifndef QUIRE_WORKER_MODEL_FORWARD_DECODER_H_
#define QUIRE_WORKER_MODEL_FORWARD_DECODER_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/collective/collective.h"
#include "worker/model/forward/attention_block.h"
#include "worker/model/forward/decoder_inputs.h"
#include "worker/model/forward/experts.h"
#include "worker/model/forward/matrix_arena.h"

namespace quire::worker {

// The forward pass, for every family, back end and rank count. It allocates,
// and waits for the back end, only when created. Every rank makes the same
// calls.
class Decoder {
 public:
  // The references must outlive the decoder.
  static absl::StatusOr<Decoder> Create(const Model& model,
                                        const kernels::OperandLimits& limits,
                                        kernels::Backend& backend,
                                        kernels::Collective& collective);

  // Stores every token's K and V, and keeps the outputs' final states.
  absl::Status Forward(const DecoderInputs& inputs,
                       std::span<const LayerCache> caches);

  // The logits of the last Forward's outputs [first, first + count), as
  // [count, vocab_size], until the next call. Only rank 0 gets their values.
  absl::StatusOr<kernels::MatrixView> Logits(int32_t first, int32_t count);
  // The largest `count`.
  int32_t logit_rows() const { return logits_.rows; }

 private:
  // One row per token.
  struct Activations {
    kernels::MatrixView residual;
    kernels::MatrixView delta;  // What the next norm adds to the residual.
    kernels::MatrixView normed;
    kernels::MatrixView mlp;

    Activations FirstRows(int32_t count) const;
  };

  Decoder(const Model& model, kernels::Backend& backend,
          kernels::Collective& collective)
      : model_(model),
        backend_(backend),
        collective_(collective),
        arena_(backend),
        attention_(model, backend),
        experts_(model.config, backend) {}

  absl::Status Allocate(const kernels::OperandLimits& limits);

  absl::Status Embed(const DecoderInputs& inputs, const Activations& x);
  Activations KeepOutputRows(const DecoderInputs& inputs, const Activations& x);

  // These describe parts of a MatmulChain, and run nothing.
  kernels::AddNormParams AddNorm(const Norm& norm, const Activations& x,
                                 bool has_delta = true) const;
  kernels::ActivationParams Activation(const kernels::MatrixView& mlp) const;

  // Runs and clears `projection`, sums `x.delta` over ranks and applies `norm`
  // to it. With one rank and no such norm it does nothing, so that the next
  // chain can fuse the projection.
  absl::Status EndBlock(std::optional<kernels::MatmulParams>& projection,
                        const Norm& norm, const Activations& x);
  absl::Status SumOverRanks(const kernels::MatrixView& partial);

  const Model& model_;
  kernels::Backend& backend_;
  kernels::Collective& collective_;
  MatrixArena arena_;
  AttentionBlock attention_;
  ExpertBlock experts_;
  Activations all_rows_;
  kernels::MatrixView logits_;  // Rank 0's has room for every rank's columns.
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FORWARD_DECODER_H_
