#ifndef QUIRE_SCHEDULER_CORE_TOKEN_BUDGET_H_
#define QUIRE_SCHEDULER_CORE_TOKEN_BUDGET_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/step/limits.h"
#include "scheduler/core/sequence.h"

namespace quire::scheduler {

// Tokens that sequences draw on in turn. A prefill is long if it needs more
// than a whole step. It takes half of what is left, and leaves the rest to
// sequences at most half as far from their next token.
class TokenBudget {
 public:
  TokenBudget(int32_t num_tokens, const StepLimits& limits)
      : left_(num_tokens), whole_step_(limits.max_batch_tokens) {}

  int32_t left() const { return left_; }
  bool IsLong(int32_t remaining) const { return remaining > whole_step_; }
  // Returns how many of its `remaining` tokens the next sequence may compute.
  int32_t Allowance(int32_t remaining) const;
  // Notes that a sequence with `remaining` tokens has had its turn.
  void NoteTurn(int32_t remaining) {
    if (IsLong(remaining)) longest_allowed_ = remaining / 2;
  }
  void Spend(int32_t num_tokens) { left_ -= num_tokens; }

 private:
  int32_t left_;
  int32_t whole_step_;
  std::optional<int32_t> longest_allowed_;
};

// Returns whether these running sequences draw on more than one share of a
// step's budget.
bool SpanShares(std::span<Sequence* const> sequences);

// Divides `num_tokens` among running sequences, which are in the policy's
// order. Tenants get max-min fair shares; within a tenant the more urgent go
// first, and connections of one priority get such shares; and so do a
// connection's requests of many choices. Returns each one's tokens, by slot.
std::vector<int32_t> DivideBudget(std::span<Sequence* const> sequences,
                                  int32_t num_tokens, const StepLimits& limits);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_TOKEN_BUDGET_H_
