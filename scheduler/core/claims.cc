#include "scheduler/core/claims.h"

#include <algorithm>
#include <tuple>

namespace quire::scheduler {
namespace {

using Level = Share::Level;

// Whoever holds most of the pool yields even its last sequence, but only to one
// that is smaller by this factor.
constexpr int kMuchSmaller = 4;

// Sequences differ in size, so equals never hold quite the same. A claim on
// blocks must leave the loser this many times the winner's.
constexpr double kBlockLead = 1.5;

bool OwesSlot(const Share& other, const Share& own) {
  return other.Divisible(other.slots) && other.slots >= own.slots + 2;
}

}  // namespace

bool Claims::AnyoneHoldsTooMuch() const {
  const StepLimits& limits = state_.config.limits;
  return std::ranges::any_of(state_.queues.running(), [&](const Sequence* s) {
    if (s->standing().lender()) return true;
    for (const Share* share = &s->share(); share->parent != nullptr;
         share = share->parent) {
      if (share->parent->num_children > 1 && share->Divisible(share->slots)) {
        return true;
      }
    }
    // More than its request can be charged for.
    const int64_t tokens = int64_t{s->share().slots} * limits.num_groups() *
                           (int64_t{s->progress().known().upper} +
                            state_.config.admission_margin + limits.block_size);
    return 2 * tokens > int64_t{limits.num_blocks} * limits.block_size;
  });
}

Sequence* Claims::SlotVictim(const Sequence& claimant) {
  Tally(/*with_blocks=*/false);
  const Share& request = claimant.share();
  bool may_have_claim = false;
  for (const Share* own = &request; own->parent; own = own->parent) {
    may_have_claim |= own->parent->num_children > 1 &&
                      HoldingOf(*own->parent).most_slots >= own->slots + 2;
  }
  if (!may_have_claim) return nullptr;
  return Pick(
      [&](const Sequence& sequence) {
        const std::optional<Rivals> rivals = RivalsOf(claimant, sequence);
        if (!rivals || !OwesSlot(rivals->other, rivals->own)) return false;
        // Another slot is of no use to one who has a step's work in hand.
        const Share& own = &rivals->own == &request ? request : *request.parent;
        return HoldingOf(own).tokens < state_.config.limits.max_batch_tokens;
      },
      [](const Share& share) {
        return share.Divisible(share.slots) ? share.slots : 0;
      });
}

Sequence* Claims::BlockVictim(const Sequence& claimant, int64_t demand) {
  Tally(/*with_blocks=*/true);
  return PickBlockVictim(claimant, demand);
}

Sequence* Claims::Debtor(const Sequence& claimant) {
  if (Sequence* victim = BlockVictim(claimant, 0)) return victim;
  for (Sequence* sequence : state_.queues.running()) {
    if (state_.InPlan(*sequence) && OwesBlocks(*sequence, claimant, 0)) {
      return sequence;
    }
  }
  return nullptr;
}

bool Claims::CanFree(const Sequence& claimant, int64_t demand, double shortfall,
                     const Sequence* slot_victim) {
  Tally(/*with_blocks=*/true);
  // Sums of fractions may fall just short of a whole block.
  constexpr double kRounding = 1e-6;
  const Sequence* victim = slot_victim;
  while (shortfall > kRounding) {
    if (victim == nullptr) victim = PickBlockVictim(claimant, demand);
    if (victim == nullptr) return false;
    shortfall -= Suppose(*victim, claimant);
    victim = nullptr;
  }
  return true;
}

bool Claims::DeservesBudget(const Sequence& claimant, int32_t num_tokens,
                            bool divided) {
  Tally(/*with_blocks=*/false);
  const int32_t budget = state_.config.limits.max_batch_tokens;
  return std::ranges::any_of(state_.queues.running(), [&](const Sequence* s) {
    const std::optional<Rivals> rivals = RivalsOf(claimant, *s);
    if (!rivals) return false;
    const int64_t own = HoldingOf(rivals->own).tokens;
    const int64_t other = HoldingOf(rivals->other).tokens;
    if (own >= budget || own + 1 >= other) return false;
    if (rivals->own.level == Level::kTenant) return true;
    if (OwesSlot(rivals->other, rivals->own)) return true;
    // Prompts of like length finish sooner one after another.
    if (other < own + 2 * int64_t{num_tokens}) return false;
    if (rivals->own.level == Level::kConnection) return true;
    // Undivided, a long prefill leaves half the budget to short ones anyway.
    return divided && HoldingOf(*rivals->own.parent).tokens - other < budget;
  });
}

std::optional<Claims::Rivals> Claims::RivalsOf(const Sequence& claimant,
                                               const Sequence& other) {
  const Share* a = &claimant.share();
  const Share* b = &other.share();
  if (a == b || b->paused) return std::nullopt;
  if (claimant.tenant() == other.tenant() && b->priority < a->priority) {
    return std::nullopt;
  }
  for (; a->parent != b->parent; a = a->parent) b = b->parent;
  return Rivals{*a, *b};
}

void Claims::Tally(bool with_blocks) {
  SequenceQueues& queues = state_.queues;
  const int64_t changes = queues.num_admissions() + queues.num_preemptions();
  if (tallied_changes_ == changes && (tallied_blocks_ || !with_blocks)) return;
  tallied_changes_ = changes;
  tallied_blocks_ = with_blocks;
  tally_ = queues.shares().NewSerial();
  own_blocks_.resize(state_.config.limits.max_seqs);
  gone_.assign(state_.config.limits.max_seqs, false);
  for (const Sequence* sequence : queues.running()) {
    if (sequence->paused()) continue;
    double blocks = 0;
    if (with_blocks) {
      const BlockCharge charge = state_.blocks.Charge(*sequence);
      const int64_t reserved = state_.Reserved(*sequence);
      own_blocks_[sequence->slot()] = charge.alone + reserved;
      blocks = charge.in_all + static_cast<double>(reserved);
    }
    int32_t child_slots = 0;
    for (Share* share = &sequence->share(); share; share = share->parent) {
      if (share->tally != tally_) share->holding = {};
      share->tally = tally_;
      share->holding.most_slots =
          std::max(share->holding.most_slots, child_slots);
      child_slots = share->slots;
      ++share->holding.slots;
      share->holding.tokens += sequence->NumWanted();
      share->holding.blocks += blocks;
    }
  }
}

Share::Holding Claims::HoldingOf(const Share& share) const {
  return share.tally == tally_ ? share.holding : Share::Holding();
}

bool Claims::HoldsMostOfPool(const Share& share) const {
  return 2 * HoldingOf(share).blocks > state_.config.limits.num_blocks;
}

bool Claims::MayPreempt(const Sequence& sequence) const {
  // One whose last token is in flight is about to leave anyway.
  return !gone_[sequence.slot()] && !sequence.fully_planned() &&
         !state_.InPlan(sequence);
}

double Claims::Loss(const Sequence& sequence, const Share& share) const {
  auto loss = static_cast<double>(own_blocks_[sequence.slot()]);
  // With a share's last sequence go the blocks that its sequences had in
  // common.
  for (const Share* part = &sequence.share();
       part != share.parent && part->holding.slots == 1; part = part->parent) {
    loss = part->holding.blocks;
  }
  return loss;
}

bool Claims::OwesBlocks(const Sequence& sequence, const Sequence& claimant,
                        int64_t demand) const {
  const std::optional<Rivals> rivals = RivalsOf(claimant, sequence);
  if (!rivals) return false;
  const Share::Holding other = HoldingOf(rivals->other);
  const double own =
      HoldingOf(rivals->own).blocks + static_cast<double>(demand);
  // A request's few choices have most of their blocks in common.
  const Share& request = sequence.share();
  const Share& whole =
      request.holding.slots == other.slots ? request : rivals->other;
  if (whole.Divisible(other.slots) &&
      other.blocks - Loss(sequence, rivals->other) >= kBlockLead * own) {
    return true;
  }
  // In a client's own queue, a request that may grow as large waits its turn.
  if (rivals->own.level == Level::kRequest &&
      int64_t{kMuchSmaller} * claimant.max_length() > sequence.length()) {
    return false;
  }
  return HoldsMostOfPool(rivals->other) && kMuchSmaller * own <= other.blocks &&
         !sequence.standing().owed_a_turn();
}

Sequence* Claims::PickBlockVictim(const Sequence& claimant,
                                  int64_t demand) const {
  return Pick(
      [&](const Sequence& sequence) {
        return OwesBlocks(sequence, claimant, demand);
      },
      [&](const Share& share) {
        // Among single sequences the youngest goes, since it loses the least.
        const Share::Holding holding = HoldingOf(share);
        return share.Divisible(holding.slots) || HoldsMostOfPool(share)
                   ? holding.blocks
                   : 0;
      });
}

double Claims::Suppose(const Sequence& victim, const Sequence& claimant) {
  tallied_changes_.reset();
  gone_[victim.slot()] = true;
  const double loss = Loss(victim, RivalsOf(claimant, victim)->other);
  for (Share* share = &victim.share(); share->parent != nullptr;
       share = share->parent) {
    --share->holding.slots;
    share->holding.blocks -= loss;
  }
  return loss;
}

template <typename Eligible, typename Size>
Sequence* Claims::Pick(Eligible eligible, Size size) const {
  const auto key = [&](const Sequence& sequence) {
    const Share& request = sequence.share();
    const Share& connection = *request.parent;
    const Share& tenant = *connection.parent;
    // The turn tells tenants apart, before a priority can.
    return std::tuple(size(tenant), tenant.turn.serial, request.priority,
                      size(connection), size(request));
  };
  Sequence* victim = nullptr;
  for (Sequence* sequence : state_.queues.running()) {
    if (!MayPreempt(*sequence) || !eligible(*sequence)) continue;
    if (victim == nullptr || key(*sequence) >= key(*victim)) victim = sequence;
  }
  return victim;
}

}  // namespace quire::scheduler
