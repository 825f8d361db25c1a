#ifndef QUIRE_KERNELS_BACKEND_H_
#define QUIRE_KERNELS_BACKEND_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/attention_check.h"
#include "kernels/device.h"
#include "kernels/operations.h"

namespace quire::kernels {

class ThreadPool;

// The largest operands that a back end will be given.
struct OperandLimits {
  int32_t tokens = 0;         // Rows of any operation.
  int32_t matmul_inputs = 0;  // Columns of any weight matrix.
  int32_t vocab_size = 0;
  int32_t sample_rows = 0;
  // Rows of any weight matrix whose product adds a bias and writes activations.
  int32_t biased_outputs = 0;

  // For attention. `q_heads` and `kv` are exact values, not upper bounds.
  int32_t seqs = 0;
  int32_t kv_len = 0;
  int32_t q_heads = 0;
  KvShape kv;
  int32_t attention_plans = 1;

  ExpertLimits experts;
};

// A device and its operations, with the set-up that joins them: scratch memory,
// and the layouts in which these operations want weights and KV. Code that
// needs only a Device, or only Operations, takes that instead.
class Backend : public Device, public Operations {
 public:
  // Returns what this back end's attention requires of its operands.
  virtual AttentionRules attention_rules() const { return {}; }

  // Returns the host threads that it computes on, if any. They are idle between
  // operations, and the caller may then use them.
  virtual ThreadPool* host_threads() { return nullptr; }

  // Refuses shapes that the kernels cannot serve, and tries the kernels on
  // small inputs with known answers. Reserve() must follow it.
  virtual absl::Status CheckKernels(const OperandLimits& limits) = 0;

  // Sizes scratch memory. Call it before the first operation. A later call
  // replaces that memory, and so invalidates earlier graphs.
  virtual absl::Status Reserve(const OperandLimits& limits) = 0;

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
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_BACKEND_H_
