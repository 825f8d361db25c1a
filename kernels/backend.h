#ifndef QUIRE_KERNELS_BACKEND_H_
#define QUIRE_KERNELS_BACKEND_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/attention_check.h"
#include "kernels/attention_params.h"
#include "kernels/expert_params.h"
#include "kernels/layer_params.h"
#include "kernels/sample_params.h"
#include "kernels/views.h"

namespace quire::kernels {

// The largest operands that a back end will be given.
struct OperandLimits {
  int32_t tokens = 0;         // Rows of any operation.
  int32_t matmul_inputs = 0;  // Columns of any weight matrix.
  int32_t vocab_size = 0;
  int32_t sample_rows = 0;
  // Rows of any weight matrix whose product adds a bias and writes activations.
  int32_t biased_outputs = 0;

  // Attention, whose heads and cache shape are exact.
  int32_t seqs = 0;
  int32_t kv_len = 0;
  int32_t q_heads = 0;
  KvShape kv;
  int32_t attention_plans = 1;

  ExpertLimits experts;
};

// A place in the order of a back end's calls, which can be moved.
class Mark {
 public:
  virtual ~Mark() = default;

  // Puts it after all calls so far.
  virtual void Set() = 0;
  // Whether the calls before it have taken effect, or their error. It does not
  // wait.
  virtual absl::StatusOr<bool> Reached() = 0;
};

// Operations with fixed arguments, which can be launched again as one.
class Recording {
 public:
  virtual ~Recording() = default;

  virtual void Replay() = 0;
};

// One device's memory and its transformer operations.
//
// Operations take effect in the order of the calls, perhaps later than them:
// only Wait() waits. They do not allocate, and trust their arguments. A row's
// result never depends on the other rows. One thread uses a back end at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  // For people, such as "cpu (avx2, 2 threads)".
  virtual std::string Describe() const = 0;

  // The type in which activations are stored between operations.
  virtual DType activation_dtype() const = 0;

  // What its attention asks of operands.
  virtual AttentionRules attention_rules() const { return {}; }

  // Whether operations can use the memory at `data`, as far as it can tell.
  virtual bool CanReach(const void* /*data*/) const { return true; }

  // Set-up.

  // Refuses shapes that the kernels cannot serve, and tries the kernels on
  // small inputs with known answers. Reserve() must follow it.
  virtual absl::Status CheckKernels(const OperandLimits& limits) = 0;

  // Sizes scratch memory. Call it before the first operation. A later call
  // replaces that memory, and spoils earlier recordings.
  virtual absl::Status Reserve(const OperandLimits& limits) = 0;

  // Uninitialised memory, aligned for any type. Host memory becomes resident
  // only when written.
  virtual absl::StatusOr<Buffer> Allocate(int64_t bytes) = 0;

  // The same, for memory of which only scattered parts will be written.
  virtual absl::StatusOr<Buffer> AllocateSparse(int64_t bytes) {
    return Allocate(bytes);
  }

  // Uninitialised host memory whose transfers never make the caller wait.
  virtual absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) = 0;

  // How much more Allocate() could give.
  virtual absl::StatusOr<int64_t> FreeBytes() = 0;

  // Stacks the rows of `parts`, which have one type and width, into one matrix.
  virtual absl::StatusOr<PackedMatrix> Pack(
      std::span<const HostMatrix> parts) = 0;

  // Packs `count` matrices of one type and shape, each stacked from an equal
  // run of `parts`.
  virtual absl::StatusOr<PackedBatch> PackBatch(
      std::span<const HostMatrix> parts, int32_t count) = 0;

  // Lays out a layer's cache whose block b takes shape.BlockBytes() at
  // `base + b * block_stride_bytes`. Its scales are 1.
  virtual KvCacheView ViewKvCache(const KvShape& shape, void* base,
                                  int64_t block_stride_bytes) const = 0;

  // Transfers. The host memory must stay as it is until Wait() returns or a
  // later mark is reached.

  virtual void Upload(const void* host, int64_t bytes, void* to) = 0;
  virtual void Download(const void* from, int64_t bytes, void* host) = 0;
  virtual absl::Status Wait() = 0;

  // Launching. Marks and recordings must not outlive the back end.

  virtual absl::StatusOr<std::unique_ptr<Mark>> NewMark() = 0;

  // Keeps the operations and collective calls that `calls` makes, and runs none
  // of them. They must have run once before. Unimplemented where launches are
  // too cheap for it to pay.
  virtual absl::StatusOr<std::unique_ptr<Recording>> Record(
      const std::function<absl::Status()>& calls) = 0;

  // Names the calls in between for a profiler. Ranges nest.
  virtual void BeginRange(const char* name) = 0;
  virtual void EndRange() = 0;

  // Operations.

  virtual void CopyTokens(const CopyTokensParams& params) = 0;
  virtual void Embed(const EmbedParams& params) = 0;
  virtual void AddNorm(const AddNormParams& params) = 0;
  virtual void Matmul(const MatmulParams& params) = 0;
  virtual void HeadMatmul(const HeadMatmulParams& params) = 0;
  virtual void Rotations(const RotationsParams& params) = 0;
  virtual void RopeStore(const RopeStoreParams& params) = 0;
  virtual void LatentStore(const LatentStoreParams& params) = 0;
  // Fills `params.plan`, for every Attention() until the next such call that
  // has the same lengths, heads, cache shape, `causal` and window, whatever its
  // other variants. Of memory, it reads only the batch's lengths.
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

  // By default, its operations one by one.
  virtual void MatmulChain(const MatmulChainParams& params) {
    if (params.delta) Matmul(*params.delta);
    AddNorm(params.norm);
    if (params.matmul) Matmul(*params.matmul);
    if (params.activation) Activation(*params.activation);
    if (params.rope_store) RopeStore(*params.rope_store);
  }
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_BACKEND_H_
