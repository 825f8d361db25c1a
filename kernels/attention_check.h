// Validates attention calls. Operations trust their arguments, so code that
// takes arguments from outside must check them here first.
//
// Every combination of variants is valid except these, which have no meaning:
//   - sigmoid with sinks or an lse, since it is not normalised;
//   - scales other than 1 on a cache that is not FP8;
//   - a latent cache with several kv-heads, or with two different scales.

#ifndef QUIRE_KERNELS_ATTENTION_CHECK_H_
#define QUIRE_KERNELS_ATTENTION_CHECK_H_

#include "absl/status/status.h"
#include "kernels/attention_params.h"

namespace quire::kernels {

// A back end's limits on operands, beyond the contract. The defaults add none.
struct AttentionRules {
  DType activation = DType::kF32;
  // If false, a cache must have the activation type or be FP8.
  bool any_cache_type = true;
  // head_dim, latent_dim, the size of a merged head, and the strides of the
  // cache and of every matrix except an lse must be multiples of this.
  int multiple = 1;
  // Replaces `multiple` for the sizes and strides of an FP8 cache.
  int fp8_multiple = 1;
  // Under fused RoPE, RopeDim() must be a multiple of this.
  int rope_multiple = 2;
  // The alignment in bytes of the cache and of every matrix except an lse.
  // Every pointer must also be aligned for its own type.
  int alignment = 1;
};

// No check follows a pointer, so the operands may be in any back end's memory.

absl::Status CheckKvShape(const KvShape& shape, const AttentionRules& rules);
// Checks only what needs no operand: the head counts, the cache's shape and the
// variants' scalar settings. CheckAttention() includes this.
absl::Status CheckAttentionSettings(const AttentionParams& params,
                                    const AttentionRules& rules);
absl::Status CheckAttention(const AttentionParams& params,
                            const AttentionRules& rules);
absl::Status CheckAppendKv(const AppendKvParams& params,
                           const AttentionRules& rules);
absl::Status CheckMergeStates(const MergeStatesParams& params,
                              const AttentionRules& rules);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_ATTENTION_CHECK_H_
