#ifndef QUIRE_COMMON_STEP_LIMITS_H_
#define QUIRE_COMMON_STEP_LIMITS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/step/cache_spec.h"
#include "common/step/ids.h"
#include "common/step/sampling_params.h"

namespace quire {

inline constexpr int kMaxStepsInFlight = 2;
inline constexpr int32_t kNoLongRope = 0;

// The sizes that every step stays within. The scheduler proposes them from its
// flags, the workers add what the model and the device decide, and the
// scheduler then sizes the pool. From there on, both sides hold the same value.
struct StepLimits {
  int32_t vocab_size = 0;
  int32_t max_model_len = 0;
  int32_t max_seqs = 0;          // The number of slots.
  int32_t max_batch_tokens = 0;  // A step's token budget, drafts included.
  int32_t max_drafts = 0;        // For one chunk. 0 if workers draft nothing.
  int32_t block_size = 0;
  int32_t num_blocks = 0;
  // Each group has its own block tables, and all draw on the one pool.
  std::vector<CacheSpec> cache_groups = {CacheSpec::Full()};
  // A sequence of up to this many tokens uses LongRoPE's short factors for its
  // next token. A longer one uses the long factors, at every position.
  int32_t short_rope_length = kNoLongRope;

  int32_t num_groups() const {
    return static_cast<int32_t>(cache_groups.size());
  }
  int32_t max_chunks() const { return std::min(max_seqs, max_batch_tokens); }
  int32_t max_biases() const { return std::min(vocab_size, kMaxLogitBiases); }
  bool InVocabulary(TokenId token) const {
    return token >= 0 && token < vocab_size;
  }

  // Returns the first entry of a group's block table that the token at
  // `position` reads.
  int32_t FirstBlockSeen(int32_t group, int32_t position) const {
    return cache_groups[group].FirstSeen(position) / block_size;
  }

  // Returns how many of a table's `num_entries` blocks a group can need at once
  // for a chunk of `num_tokens`.
  int64_t MaxBlocksHeld(int32_t group, int64_t num_entries,
                        int32_t num_tokens) const;

  // Returns the longest that a prompt and its output can be together: what the
  // context allows, and what the pool holds if one sequence has it all.
  int32_t max_length() const;

  bool operator==(const StepLimits&) const = default;
};

}  // namespace quire

#endif  // QUIRE_COMMON_STEP_LIMITS_H_
