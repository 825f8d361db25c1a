#ifndef QUIRE_SCHEDULER_CORE_SEQUENCE_H_
#define QUIRE_SCHEDULER_CORE_SEQUENCE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "common/step/ids.h"
#include "common/step/plan.h"
#include "scheduler/core/admission_estimate.h"
#include "scheduler/core/request.h"

namespace quire::scheduler {

// A sequence that has been in flight at this many losses of the workers, with
// no token made since, is a suspect and runs alone. At the second number it
// fails.
inline constexpr int kCrashesToSuspect = 2;
inline constexpr int kCrashesToFail = 4;

// What the choices of a request have in common.
struct RequestState {
  TokenRequest submitted;  // With sorted `stop_tokens`.
  double arrival_time = 0;
  int32_t max_length = 0;
  int32_t short_rope_length = kNoLongRope;  // As in Limits.
  int32_t num_running = 0;
  // Whether choice 0 has yet to deliver the prompt's logprobs.
  bool owes_prompt_logprobs = false;
};

// One choice of a request: its tokens, and how far plans have taken it. Only
// committed output outlasts a seat.
class Sequence {
 public:
  // `request` must outlive it.
  Sequence(RequestState* request, int32_t choice, uint64_t arrival);

  const TokenRequest& request() const { return request_->submitted; }
  bool request_runs() const { return request_->num_running > 0; }
  int32_t choice() const { return choice_; }
  // Lower for older sequences; no two share one.
  uint64_t arrival() const { return arrival_; }
  double arrival_time() const { return request_->arrival_time; }
  int32_t prompt_length() const { return prompt_length_; }
  // The prompt and the committed output.
  int32_t length() const { return prompt_length_ + num_generated(); }
  int32_t num_generated() const { return static_cast<int32_t>(output_.size()); }
  int32_t max_length() const { return max_length_; }
  // Whether its next token needs KV made with LongRoPE's long factors.
  bool needs_long_rope() const { return NeedsLongRope(length()); }
  // Some of the first `length()`. They may be copied to `scratch`.
  std::span<const TokenId> Tokens(int32_t begin, int32_t count,
                                  std::vector<TokenId>* scratch) const;

  // Choice 0 computes the prompt's logprobs, and the others wait for them.
  bool wants_prompt_logprobs() const {
    return request_->owes_prompt_logprobs && choice_ == 0;
  }
  bool awaits_prompt_logprobs() const {
    return request_->owes_prompt_logprobs && choice_ != 0;
  }

  void NoteCrash() { ++crashes_; }
  bool suspect() const { return crashes_ >= kCrashesToSuspect; }
  bool crashed_too_often() const { return crashes_ >= kCrashesToFail; }

  // The step planner's note, while it waits.
  AdmissionEstimate& estimate() { return estimate_; }

  bool running() const { return slot_ != kNoSlot; }
  // The first `num_cached` tokens have KV. The caller sets the generation.
  SlotStart AssignSlot(SlotId slot, int32_t num_cached, double now);
  void ReleaseSlot();

  // These are for a seated sequence, and count the steps in flight as done.
  SlotId slot() const { return slot_; }
  int32_t known() const { return known_; }
  int32_t computed() const { return computed_; }
  // Whether it has yet to catch up with the tokens that it was seated with.
  bool prefilling() const { return prefilling_; }
  // Whether the last token that this seat can give is in flight.
  bool fully_planned() const {
    return known_ == max_length_ || NeedsLongRope(known_) != long_rope_;
  }
  // Whether its committed tokens have made all its KV useless.
  bool outgrew_short_rope() const { return needs_long_rope() != long_rope_; }
  // How many of its next tokens it had computed under an earlier seat.
  int32_t NumRecomputedBy(int32_t num_tokens) const {
    return std::clamp(once_computed_ - computed_, 0, num_tokens);
  }
  // Plans a chunk. Returns whether that catches up, and so samples a token.
  bool Advance(int32_t num_tokens);

  // Whether `result` can be this sequence's, from a chunk that `samples`.
  absl::Status Check(const SlotResult& result, bool samples,
                     const Limits& limits) const;
  // Keeps those of a checked result's prompt logprobs that are new.
  void TakePromptLogprobs(SlotResult* result);
  // Commits a checked result's token, and fills in `output` but for its ending,
  // which it returns.
  Ending TakeToken(SlotResult* result, ChoiceOutput* output);

 private:
  static constexpr SlotId kNoSlot = -1;

  bool NeedsLongRope(int32_t length) const {
    const int32_t most = request_->short_rope_length;
    return most != kNoLongRope && length > most;
  }
  absl::Status CheckPromptLogprobs(const SlotResult& result,
                                   bool samples) const;

  RequestState* request_;
  int32_t choice_;
  uint64_t arrival_;
  int32_t prompt_length_;
  int32_t max_length_;
  std::vector<TokenId> output_;
  std::vector<PositionLogprobs> prompt_logprobs_;  // From position 1.
  // As of its first seat.
  std::optional<double> queue_seconds_;
  int32_t num_cached_ = 0;
  int32_t once_computed_ = 0;
  int32_t crashes_ = 0;

  SlotId slot_ = kNoSlot;
  int32_t known_ = 0;
  int32_t computed_ = 0;
  bool prefilling_ = true;
  bool long_rope_ = false;
  AdmissionEstimate estimate_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SEQUENCE_H_
