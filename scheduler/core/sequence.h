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
#include "common/step/progress.h"
#include "scheduler/core/admission_estimate.h"
#include "scheduler/core/request.h"
#include "scheduler/core/share.h"
#include "scheduler/core/standing.h"
#include "scheduler/core/tenants.h"

namespace quire::scheduler {

// What the choices of a request have in common.
struct RequestState {
  TokenRequest submitted;  // With sorted `stop_tokens`.
  TenantIndex tenant = 0;
  double arrival_time = 0;
  int32_t max_length = 0;
  int32_t short_rope_length = kNoLongRope;  // As in StepLimits.
  Share share;
  bool started = false;  // Whether any choice has ever had a slot.
  // Whether choice 0 has yet to deliver the prompt's logprobs.
  bool owes_prompt_logprobs = false;
  // Whether rank 0 has its constraint, in this epoch.
  bool constraint_sent = false;
};

// One choice of a request: its tokens, and how far plans have taken it. Only
// committed output outlasts its time in a slot.
class Sequence {
 public:
  // `request` must outlive it.
  Sequence(RequestState* request, int32_t choice, uint64_t arrival);

  const TokenRequest& request() const { return request_->submitted; }
  Share& share() const { return request_->share; }
  TenantIndex tenant() const { return request_->tenant; }
  bool paused() const { return request_->share.paused; }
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
  bool needs_long_rope() const {
    const int32_t limit = request_->short_rope_length;
    return limit != kNoLongRope && length() > limit;
  }
  // Returns some of its first `length()` tokens, which may be copied to
  // `scratch`.
  std::span<const TokenId> Tokens(int32_t begin, int32_t count,
                                  std::vector<TokenId>* scratch) const;

  // Choice 0 computes the prompt's logprobs, and the others wait for them.
  bool wants_prompt_logprobs() const {
    return request_->owes_prompt_logprobs && choice_ == 0;
  }
  bool awaits_prompt_logprobs() const {
    return request_->owes_prompt_logprobs && choice_ != 0;
  }

  // The step planner's note on this sequence while it waits.
  AdmissionEstimate& estimate() { return estimate_; }
  const AdmissionEstimate& estimate() const { return estimate_; }
  Standing& standing() { return standing_; }
  const Standing& standing() const { return standing_; }

  bool running() const { return slot_ != kNoSlot; }
  // Starts it in `slot`, with KV for its first `num_cached` tokens. The caller
  // sets the generation.
  SlotStart AssignSlot(SlotId slot, int32_t num_cached, double now);
  void ReleaseSlot();

  // The methods from here on are for a running sequence.
  SlotId slot() const { return slot_; }
  const Progress& progress() const { return progress_; }
  // Whether it has yet to catch up with the tokens that it started with.
  bool prefilling() const { return prefilling_; }
  // Returns how many more tokens may be planned, if every draft in flight
  // stands, before it reaches its length limit or needs the long factors.
  int32_t NumUnplanned() const;
  bool fully_planned() const { return NumUnplanned() == 0; }
  // Returns how many tokens the next step could compute, given the budget.
  int32_t NumWanted() const {
    return paused() || fully_planned() ? 0 : progress_.remaining();
  }
  // Whether it now needs LongRoPE's long factors, and so all its KV anew.
  bool outgrew_short_rope() const { return needs_long_rope() != long_rope_; }
  // Returns how many of its next `num_tokens` it has computed before, and lost.
  int32_t NumRecomputedBy(int32_t num_tokens) const {
    return std::clamp(once_computed_ - progress_.computed().lower, 0,
                      num_tokens);
  }
  // These add known tokens, and then drafts, to its chunk of the next plan.
  void PlanTokens(int32_t count, Chunk* chunk);
  void PlanDrafts(int32_t count, Chunk* chunk);

  // Returns an error unless `result` is one that `chunk` could have.
  absl::Status Check(const SlotResult& result, const Chunk& chunk,
                     const StepLimits& limits) const;
  // Keeps those of a checked result's prompt logprobs that are new.
  void TakePromptLogprobs(SlotResult* result);
  // Commits a checked result's tokens, up to any that ends the sequence. Fills
  // in `output` but for its ending, which it returns.
  Ending TakeTokens(const Chunk& chunk, SlotResult* result,
                    ChoiceOutput* output);

 private:
  static constexpr SlotId kNoSlot = -1;

  absl::Status CheckPromptLogprobs(const SlotResult& result,
                                   bool ends_prompt) const;
  Ending Append(TokenId token);

  RequestState* request_;
  int32_t choice_;
  uint64_t arrival_;
  int32_t prompt_length_;
  int32_t max_length_;
  std::vector<TokenId> output_;
  std::vector<PositionLogprobs> prompt_logprobs_;  // From position 1.
  // These two are from its first admission.
  std::optional<double> queue_seconds_;
  int32_t num_cached_ = 0;
  int32_t once_computed_ = 0;  // The most KV that it had before losing a slot.
  Standing standing_;

  SlotId slot_ = kNoSlot;
  Progress progress_;
  bool prefilling_ = true;
  bool long_rope_ = false;
  AdmissionEstimate estimate_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SEQUENCE_H_
