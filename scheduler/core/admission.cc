#include "scheduler/core/admission.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "scheduler/core/share_tree.h"

namespace quire::scheduler {
namespace {

// These bound a step's work, however many wait: the requests that may be passed
// over, and those whose claims are examined.
constexpr size_t kLookAhead = 32;
constexpr size_t kMaxClaimants = 8;

constexpr int64_t kStepsBetweenClaims = 4;

}  // namespace

Sequence* Admission::AdmitNext(const TokenBudget& budget) {
  const SequenceQueues& queues = state_.queues;
  while (queues.num_free_slots() + queues.num_paused() > kept_slots_ &&
         budget.left() > 0) {
    Sequence* sequence = NextCandidate();
    if (sequence == nullptr) break;
    bool lacks_blocks = false;
    const auto may_start = [&] {
      lacks_blocks = Shortfall(*sequence) > 0 || !MayPass(*sequence);
      return !lacks_blocks &&
             budget.Allowance(sequence->estimate().uncached_tokens) > 0;
    };
    if (Estimate(sequence) && may_start() && LookUp(sequence) && may_start()) {
      if (Admit(sequence, /*by_claim=*/false)) return sequence;
      lacks_blocks = true;
    }
    const Share& request = sequence->share();
    passed_over_.push_back(&request);
    list_again_ |= passed_over_.size() == 1;
    if (lacks_blocks) {
      overtaking_.NoteBlocked(sequence);
    } else {
      kept_slots_ += std::min(static_cast<int32_t>(request.waiting.size()),
                              request.slot_unit);
    }
  }
  return nullptr;
}

Sequence* Admission::NextCandidate() {
  if (std::exchange(list_again_, false)) {
    candidates_ = ShareTree::Candidates(
        state_.suspect ? *state_.suspect : state_.queues.shares().root(),
        passed_over_.empty() ? 1 : kLookAhead);
    PutChoicesFirst();
    std::erase_if(candidates_, [&](const Sequence* sequence) {
      return std::ranges::count(passed_over_, &sequence->share()) > 0;
    });
    std::ranges::reverse(candidates_);
  }
  if (candidates_.empty()) return nullptr;
  Sequence* sequence = candidates_.back();
  candidates_.pop_back();
  return sequence;
}

// While slots are plentiful, a running request's first few choices go before
// other connections' requests. They need few blocks now, and would need their
// whole prompt's later.
void Admission::PutChoicesFirst() {
  SequenceQueues& queues = state_.queues;
  if (candidates_.empty() || queues.shares().num_connections() == 1 ||
      queues.num_free_slots() <= state_.config.limits.max_seqs / 4) {
    return;
  }
  std::vector<Sequence*> choices;
  for (const Sequence* sequence : queues.running()) {
    const Share& request = sequence->share();
    if (!request.rank || request.slots >= request.slot_unit) continue;
    Sequence* choice = request.waiting.begin()->second;
    if (std::ranges::count(choices, choice) > 0) continue;
    choices.push_back(choice);
    std::erase(candidates_, choice);
  }
  candidates_.insert(candidates_.begin(), choices.begin(), choices.end());
}

Sequence* Admission::AdmitByClaim(Load load) {
  while (true) {
    if (candidates_.empty() && std::exchange(list_again_, false)) {
      ListClaimants();
    }
    if (candidates_.empty()) return nullptr;
    Sequence* sequence = candidates_.back();
    candidates_.pop_back();
    if (TryClaim(sequence, load)) return sequence;
    passed_over_.push_back(&sequence->share());
  }
}

// The head of the whole queue may have no claim, while the head of one tenant's
// or connection's has a claim within it.
void Admission::ListClaimants() {
  candidates_ =
      ShareTree::Candidates(state_.queues.shares().root(), kMaxClaimants);
  std::vector<const Share*> scopes;
  absl::flat_hash_set<const Share*> seen;
  for (const Sequence* sequence : state_.queues.running()) {
    for (const Share* scope = sequence->share().parent; scope->parent;
         scope = scope->parent) {
      if (scope->rank && seen.insert(scope).second) scopes.push_back(scope);
    }
  }
  // If there are many, they take turns.
  const size_t first = state_.queues.step() * kMaxClaimants;
  for (size_t i = 0; i < std::min(scopes.size(), kMaxClaimants); ++i) {
    Sequence* head =
        ShareTree::Candidates(*scopes[(first + i) % scopes.size()], 1)[0];
    if (std::ranges::count(candidates_, head) == 0) candidates_.push_back(head);
  }
  std::ranges::reverse(candidates_);
}

bool Admission::TryClaim(Sequence* sequence, Load load) {
  const SequenceQueues& queues = state_.queues;
  const int32_t open_slots = queues.num_free_slots() + queues.num_paused();
  // With a claim it need not compete for a slot that is open, either.
  const Sequence* slot_victim = open_slots < queues.num_waiting()
                                    ? claims_.SlotVictim(*sequence)
                                    : nullptr;
  if (open_slots == 0) {
    if (slot_victim == nullptr && !overtaking_.LastBorrower(*sequence)) {
      return false;
    }
    // The head of the queue gets the slot of one whose last token is in flight.
    if (passed_over_.empty() &&
        std::ranges::any_of(queues.running(), &Sequence::fully_planned)) {
      return false;
    }
  }
  const auto has_claim = [&] {
    if (!MayPass(*sequence)) return false;
    if (Shortfall(*sequence) > 0) {
      if (CanClaimBlocks(sequence, open_slots == 0 ? slot_victim : nullptr)) {
        return true;
      }
      overtaking_.NoteBlocked(sequence);
      return false;
    }
    return open_slots == 0 || slot_victim != nullptr ||
           (load != Load::kLeaveSome &&
            claims_.DeservesBudget(*sequence,
                                   sequence->estimate().uncached_tokens,
                                   load == Load::kDivideAll));
  };
  if (!Estimate(sequence) || !has_claim()) return false;
  if (looked_up_ != sequence && (!LookUp(sequence) || !has_claim())) {
    return false;
  }
  if (Admit(sequence, /*by_claim=*/true)) return true;
  // Its victims shared more blocks than it seemed. To try again would thrash.
  sequence->standing().PutOffClaim(std::numeric_limits<int64_t>::max());
  overtaking_.NoteBlocked(sequence);
  return false;
}

bool Admission::CanClaimBlocks(Sequence* sequence,
                               const Sequence* slot_victim) {
  const int64_t step = state_.queues.step();
  if (step < sequence->standing().next_claim()) return false;
  const double shortfall = Shortfall(*sequence);
  if (overtaking_.LoansCover(*sequence, shortfall) ||
      claims_.CanFree(*sequence, sequence->estimate().demand, shortfall,
                      slot_victim)) {
    return true;
  }
  sequence->standing().PutOffClaim(step + kStepsBetweenClaims);
  return false;
}

bool Admission::Estimate(Sequence* sequence) {
  const AdmissionEstimate& estimate = sequence->estimate();
  if (sequence->awaits_prompt_logprobs() || TrailsLeader(estimate)) {
    return false;
  }
  // An old estimate will do to tell who is small enough to pass.
  if (estimate.as_of && (overtaking_.blocked() ||
                         estimate.as_of == state_.queues.num_admissions())) {
    return true;
  }
  return LookUp(sequence);
}

bool Admission::LookUp(Sequence* sequence) {
  if (looked_up_ == sequence) return true;
  ++state_.totals.cache_lookups;
  hit_ = state_.blocks.Lookup(*sequence);
  if (const Sequence* writer = WriterOf(hit_.awaited)) {
    looked_up_ = nullptr;
    sequence->estimate() = {.leader = LeaderOf(*sequence, *writer)};
    return false;
  }
  looked_up_ = sequence;
  const int32_t length = sequence->length();
  sequence->estimate() = {.as_of = state_.queues.num_admissions(),
                          .uncached_tokens = length - hit_.num_tokens,
                          .demand = state_.blocks.Demand(
                              hit_, state_.WithMargin(*sequence, length))};
  return true;
}

// Nobody waits for a writer that is paused.
const Sequence* Admission::WriterOf(const PrefixTree::Node* node) const {
  if (node == nullptr) return nullptr;
  for (const Sequence* other : state_.queues.running()) {
    if (!other->paused() && state_.blocks.Writes(*other, node)) return other;
  }
  return nullptr;
}

AdmissionEstimate::Leader Admission::LeaderOf(const Sequence& sequence,
                                              const Sequence& writer) const {
  const std::vector<TokenId>& own = sequence.request().prompt;
  const std::vector<TokenId>& other = writer.request().prompt;
  // A sequence computes its last token itself.
  const auto own_end =
      std::mismatch(own.begin(), own.end() - 1, other.begin(), other.end())
          .first;
  const auto common = static_cast<int32_t>(own_end - own.begin());
  return {writer.slot(), state_.queues.generation(writer.slot()),
          common - common % state_.config.limits.block_size};
}

bool Admission::TrailsLeader(const AdmissionEstimate& estimate) const {
  if (!estimate.leader) return false;
  const auto& [slot, generation, common_tokens] = *estimate.leader;
  const Sequence* leader = state_.queues.SequenceIn(slot, generation);
  return leader != nullptr && !leader->paused() &&
         leader->progress().computed().lower < common_tokens;
}

int64_t Admission::SpareBlocks() {
  if (!spare_blocks_) {
    spare_blocks_ = state_.blocks.pool().num_available();
    for (const Sequence* sequence : state_.queues.running()) {
      if (!sequence->paused()) *spare_blocks_ -= state_.Reserved(*sequence);
    }
  }
  return *spare_blocks_;
}

double Admission::Shortfall(const Sequence& sequence) {
  const SequenceQueues& queues = state_.queues;
  // Any sequence fits when it is alone.
  if (std::ssize(queues.running()) == queues.num_paused()) return 0;
  const auto lack =
      static_cast<double>(sequence.estimate().demand - SpareBlocks() -
                          state_.blocks.pool().count(BlockState::kPinned));
  if (lack <= 0 || queues.num_paused() == 0) return lack;
  if (!paused_blocks_) {
    // Half a block, so that no rounding of the fractions can matter.
    paused_blocks_ = 0.5;
    for (const Sequence* other : queues.running()) {
      if (other->paused())
        *paused_blocks_ += state_.blocks.Charge(*other).in_all;
    }
  }
  return lack - *paused_blocks_;
}

Overtaking::Permit Admission::PermitFor(const Sequence& sequence) {
  const Sequence* blocked = overtaking_.blocked();
  if (blocked == nullptr) return Overtaking::Permit::kForGood;
  return overtaking_.PermitFor(sequence, Shortfall(*blocked));
}

bool Admission::Admit(Sequence* sequence, bool by_claim) {
  const bool on_loan = PermitFor(*sequence) == Overtaking::Permit::kOnLoan;
  // Freeing blocks may change its hit, and so its demand.
  while (!Fits(*sequence)) {
    looked_up_ = nullptr;
    paused_blocks_.reset();
    do {
      if (!FreeMore(*sequence, by_claim)) return false;
    } while (!Fits(*sequence));
    if (!LookUp(sequence)) return false;
  }
  spare_blocks_ = SpareBlocks() - sequence->estimate().demand;
  starts_.push_back(state_.queues.Admit(sequence, hit_, state_.now));
  if (on_loan) sequence->standing().NoteLoan(overtaking_.blocked()->arrival());
  overtaking_.NoteAdmission();
  looked_up_ = nullptr;
  list_again_ = true;
  return true;
}

bool Admission::Fits(const Sequence& sequence) {
  return state_.queues.running().empty() ||
         (state_.queues.num_free_slots() > 0 &&
          sequence.estimate().demand <= SpareBlocks());
}

bool Admission::FreeMore(const Sequence& sequence, bool by_claim) {
  SequenceQueues& queues = state_.queues;
  const bool has_slot = queues.num_free_slots() > 0;
  if (queues.PreemptPaused()) {
    spare_blocks_.reset();
    return true;
  }
  if (has_slot && state_.sessions.UnpinOldest()) {
    if (spare_blocks_) ++*spare_blocks_;
    return true;
  }
  if (!by_claim) return false;
  Sequence* victim = overtaking_.LastBorrower(sequence);
  if (victim == nullptr) {
    victim = has_slot
                 ? claims_.BlockVictim(sequence, sequence.estimate().demand)
                 : claims_.SlotVictim(sequence);
  }
  if (victim == nullptr) return false;
  queues.Preempt(victim);
  spare_blocks_.reset();
  return true;
}

}  // namespace quire::scheduler
