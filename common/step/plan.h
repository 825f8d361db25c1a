// What the scheduler and its workers tell each other about one step.
//
// A slot has known tokens and computed tokens (those with KV). A step lets some
// slots catch up. A slot that catches up fully yields new tokens, which the
// worker appends to the known ones itself: the next plan can be made, and sent,
// before this one's result is back. progress.h says how both sides keep count.

#ifndef QUIRE_COMMON_STEP_PLAN_H_
#define QUIRE_COMMON_STEP_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "common/step/ids.h"
#include "common/step/sampling_params.h"

namespace quire {

// Names a request that has a constraint. No two share one.
using ConstraintId = uint64_t;

// Comes once in an epoch, with the first start of any of the request's choices.
struct NewConstraint {
  ConstraintId id = 0;
  std::shared_ptr<const Constraint> constraint;

  bool operator==(const NewConstraint&) const = default;
};

// One choice of a request that has a constraint.
struct ConstrainedChoice {
  ConstraintId id = 0;
  int32_t choice = 0;

  bool operator==(const ConstrainedChoice&) const = default;
};

// Puts a sequence in a slot, with empty block tables, replacing any other. A
// preempted sequence starts again with the output that it already has.
struct SlotStart {
  SlotId slot = 0;
  uint32_t generation = 0;      // Tells its results from earlier sequences'.
  std::vector<TokenId> tokens;  // The prompt, then any output.
  int32_t prompt_length = 0;
  int32_t computed_tokens = 0;  // Those whose KV its blocks already hold.
  SamplingParams sampling;      // Without its constraint.
  // Whether all its tokens take LongRoPE's long factors. A sequence that
  // outgrows the short ones starts again, with none of their KV.
  bool long_rope = false;
  std::optional<ConstraintId> constraint;

  bool operator==(const SlotStart&) const = default;
};

// Sets one entry of a slot's block table. kNoBlock gives the entry up.
struct BlockEdit {
  SlotId slot = 0;
  int32_t group = 0;  // The cache group.
  int32_t index = 0;
  BlockId block = kNoBlock;

  bool operator==(const BlockEdit&) const = default;
};

// What a chunk gives its sequence, beside KV.
enum class Yield {
  kNothing,  // The chunk stops short of the last known token.
  kTokens,   // The accepted drafts, and one sampled token after them.
};

// Computes a slot's next `num_tokens` known tokens.
struct Chunk {
  SlotId slot = 0;
  int32_t num_tokens = 0;
  Yield yield = Yield::kTokens;
  // For kTokens: the plan has reserved budget and blocks for this many draft
  // tokens after the known ones. The worker decides how many of them stand, so
  // the chunk yields from 1 to `num_drafts + 1` tokens.
  int32_t num_drafts = 0;

  bool operator==(const Chunk&) const = default;
};

// A plan is applied in the order of its fields. Every rank gets the same plan,
// but for `new_constraints`, which only rank 0 gets.
struct StepPlan {
  uint64_t epoch = 0;
  uint64_t step = 0;  // Counts from 0 in each epoch.
  std::vector<ConstraintId> ended_constraints;
  std::vector<NewConstraint> new_constraints;
  std::vector<SlotStart> starts;
  std::vector<BlockEdit> block_edits;
  std::vector<Chunk> chunks;  // At least one; no slot twice.

  bool operator==(const StepPlan&) const = default;
};

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;

  bool operator==(const TokenLogprob&) const = default;
};

// The model's own distribution at one position, before penalties and filters.
struct PositionLogprobs {
  float logprob = 0;              // Of the token that stands there.
  std::vector<TokenLogprob> top;  // Likeliest first.

  bool operator==(const PositionLogprobs&) const = default;
};

// The tokens that one step gives one sequence. They are stored inline, because
// an allocation per sequence would take a third of the scheduler's time.
using NewTokens = absl::InlinedVector<TokenId, 4>;

// What a step produced for one slot. A slot with nothing to report has none.
struct SlotResult {
  SlotId slot = 0;
  uint32_t generation = 0;
  NewTokens tokens;
  std::vector<PositionLogprobs> logprobs;  // One per token, if asked for.
  // For consecutive prompt positions from `prompt_logprobs_start` (1 or more).
  int32_t prompt_logprobs_start = 0;
  std::vector<PositionLogprobs> prompt_logprobs;
  // If not empty, why this sequence cannot go on. The slot stays valid for the
  // step already in flight.
  std::string error;
  bool request_at_fault = false;  // For the error.
  // If true, nothing was drawn, since the other sequences could not wait for
  // this one's mask. It must give up its slot, and start again once rank 0 has
  // said that the mask is ready.
  bool mask_is_late = false;

  bool operator==(const SlotResult&) const = default;
};

// Rank 0 sends one for each plan, in order.
struct StepResult {
  uint64_t epoch = 0;
  uint64_t step = 0;
  std::vector<SlotResult> slots;
  int64_t idle_micros = 0;  // How long the worker waited for this plan.
  int64_t busy_micros = 0;

  bool operator==(const StepResult&) const = default;
};

}  // namespace quire

#endif  // QUIRE_COMMON_STEP_PLAN_H_
