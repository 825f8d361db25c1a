// What a forward pass and a sampler compute with. Each operation takes one
// struct, whose header gives the shape of every buffer.

#ifndef QUIRE_KERNELS_OPERATIONS_H_
#define QUIRE_KERNELS_OPERATIONS_H_

#include "kernels/attention_params.h"
#include "kernels/expert_params.h"
#include "kernels/layer_params.h"
#include "kernels/sample_params.h"
#include "kernels/step_params.h"

namespace quire::kernels {

// An operation is queued on its back end's Device. It does not allocate, and it
// trusts its arguments. A row's result never depends on the other rows.
class Operations {
 public:
  virtual ~Operations() = default;

  // The type in which activations are stored between operations.
  virtual DType activation_dtype() const = 0;

  virtual void Scatter(const ScatterParams& params) = 0;
  virtual void PrepareBatch(const PrepareBatchParams& params) = 0;
  virtual void AdvanceSlots(const AdvanceSlotsParams& params) = 0;

  virtual void Embed(const EmbedParams& params) = 0;
  virtual void AddNorm(const AddNormParams& params) = 0;
  virtual void Matmul(const MatmulParams& params) = 0;
  virtual void HeadMatmul(const HeadMatmulParams& params) = 0;
  virtual void Rotations(const RotationsParams& params) = 0;
  virtual void RopeStore(const RopeStoreParams& params) = 0;
  virtual void LatentStore(const LatentStoreParams& params) = 0;
  // Prepares plan number `params.plan`. Until it is prepared again, the plan
  // serves every Attention() with the same lengths, heads, cache shape,
  // `causal` and window, whatever its other variants. Only the batch's lengths
  // are read.
  virtual void PlanAttention(const AttentionParams& params) = 0;
  virtual void Attention(const AttentionParams& params) = 0;
  virtual void AppendKv(const AppendKvParams& params) = 0;
  virtual void MergeStates(const MergeStatesParams& params) = 0;
  virtual void Activation(const ActivationParams& params) = 0;
  virtual void Route(const RouteParams& params) = 0;
  virtual void Experts(const ExpertsParams& params) = 0;
  virtual void SoftCap(const SoftCapParams& params) = 0;
  virtual void GatherRows(const GatherRowsParams& params) = 0;
  virtual void Sample(const SampleParams& params) = 0;

  // Runs the chain's operations in turn, unless the back end can fuse them.
  virtual void MatmulChain(const MatmulChainParams& params) {
    if (params.delta) Matmul(*params.delta);
    AddNorm(params.norm);
    if (params.matmul) Matmul(*params.matmul);
    if (params.activation) Activation(*params.activation);
    if (params.rope_store) RopeStore(*params.rope_store);
  }
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_OPERATIONS_H_
