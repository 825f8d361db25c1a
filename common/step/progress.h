// How far a sequence has come, counting the steps in flight as done. The
// scheduler and the workers both follow plans by this one rule.
//
// A plan reserves room for draft tokens, and the worker decides how many of
// them stand. Until that result is back, the sequence's length is known only
// as a lower bound, where every draft fails, and an upper bound, where none
// does. Whatever takes room must use the upper bound. Whatever relies on KV
// being right, or on its no longer being needed, must use the lower bound.

#ifndef QUIRE_COMMON_STEP_PROGRESS_H_
#define QUIRE_COMMON_STEP_PROGRESS_H_

#include <cstdint>

#include "common/step/plan.h"

namespace quire {

struct Bounds {
  int32_t lower = 0;
  int32_t upper = 0;
};

class Progress {
 public:
  Progress() = default;
  // Starts a sequence of `known` tokens, of which the first `computed` have KV.
  Progress(int32_t known, int32_t computed)
      : known_(known), computed_(computed) {}

  // The tokens that the worker has: the prompt and the output.
  Bounds known() const { return {known_, known_ + undecided_}; }
  // The tokens that have KV.
  Bounds computed() const { return {computed_, computed_ + undecided_}; }
  // The known tokens that have no KV yet. An accepted draft is both known and
  // computed, so this number is exact.
  int32_t remaining() const { return known_ - computed_; }

  // Returns what a chunk of the next `num_tokens` tokens yields.
  Yield YieldOf(int32_t num_tokens) const {
    return num_tokens == remaining() ? Yield::kTokens : Yield::kNothing;
  }

  // Counts the next `num_tokens` as computed, and any token that they are sure
  // to yield as known.
  void Advance(int32_t num_tokens) {
    if (YieldOf(num_tokens) == Yield::kTokens) ++known_;
    computed_ += num_tokens;
  }

  // Raises the upper bounds by a chunk's drafts.
  void ReserveDrafts(int32_t count) { undecided_ += count; }

  // Narrows the bounds by a chunk's result: `accepted` of `reserved` stood.
  void ResolveDrafts(int32_t reserved, int32_t accepted) {
    undecided_ -= reserved;
    known_ += accepted;
    computed_ += accepted;
  }

 private:
  int32_t known_ = 0;
  int32_t computed_ = 0;
  int32_t undecided_ = 0;  // Drafts of the steps in flight.
};

}  // namespace quire

#endif  // QUIRE_COMMON_STEP_PROGRESS_H_
