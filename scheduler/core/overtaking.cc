#include "scheduler/core/overtaking.h"

#include <algorithm>

namespace quire::scheduler {
namespace {

// So many sequences may overtake one for good, though it will need their
// blocks.
constexpr int64_t kMaxOvertakes = 16;

// Half a block, so that no rounding of shared blocks' fractions can matter.
constexpr double kRounding = 0.5;

// A borrower may have to be recomputed, so it must be much smaller. Within a
// tenant that cost may fall on a lone client, and within a connection it would.
bool MayBorrow(const Sequence& sequence, const Sequence& lender) {
  if (sequence.share().parent == lender.share().parent) return false;
  const int64_t factor = sequence.tenant() == lender.tenant() ? 16 : 4;
  return factor * sequence.estimate().demand <= lender.estimate().demand;
}

}  // namespace

void Overtaking::NoteBlocked(Sequence* sequence) {
  if (blocked_ != nullptr) return;
  blocked_ = sequence;
  blocked_since_ =
      sequence->standing().NoteBlocked(state_.queues.num_admissions());
}

Overtaking::Permit Overtaking::PermitFor(const Sequence& sequence,
                                         double shortfall) {
  const int64_t needed = blocked_->estimate().demand;
  const int64_t demand = sequence.estimate().demand;
  int64_t limit = needed / 2;
  if (state_.queues.num_admissions() - blocked_since_ >= kMaxOvertakes) {
    limit = std::min(limit, state_.config.limits.num_blocks - needed);
  }
  if (demand <= limit &&
      CountAhead().blocks <= static_cast<double>(limit - demand)) {
    return Permit::kForGood;
  }
  // Lending stops when the loans are all that it waits for. Otherwise there
  // might always be a borrower in its last step, which cannot be preempted.
  return MayBorrow(sequence, *blocked_) &&
                 CountAhead().on_loan + kRounding < shortfall
             ? Permit::kOnLoan
             : Permit::kNone;
}

bool Overtaking::LoansCover(const Sequence& lender, double shortfall) const {
  double blocks = 0;
  for (const Sequence* sequence : state_.queues.running()) {
    if (MayRecall(*sequence, lender)) blocks += BlocksOf(*sequence);
  }
  return blocks > 0 && blocks + kRounding >= shortfall;
}

Sequence* Overtaking::LastBorrower(const Sequence& lender) const {
  Sequence* last = nullptr;
  for (Sequence* sequence : state_.queues.running()) {
    if (MayRecall(*sequence, lender) &&
        (last == nullptr || sequence->arrival() > last->arrival())) {
      last = sequence;
    }
  }
  return last;
}

const Overtaking::Ahead& Overtaking::CountAhead() {
  if (ahead_) return *ahead_;
  Ahead& ahead = ahead_.emplace(Ahead());
  for (const Sequence* sequence : state_.queues.running()) {
    const Standing& standing = sequence->standing();
    if (sequence->paused() || standing.admission() < blocked_since_) continue;
    const double blocks = BlocksOf(*sequence);
    ahead.blocks += blocks;
    if (standing.lender() == blocked_->arrival()) ahead.on_loan += blocks;
  }
  return ahead;
}

double Overtaking::BlocksOf(const Sequence& sequence) const {
  return state_.blocks.Charge(sequence).in_all +
         static_cast<double>(state_.Reserved(sequence));
}

// A paused sequence's blocks are there for the taking anyway.
bool Overtaking::MayRecall(const Sequence& sequence,
                           const Sequence& lender) const {
  return sequence.standing().lender() == lender.arrival() &&
         !sequence.paused() && !sequence.fully_planned() &&
         !state_.InPlan(sequence);
}

}  // namespace quire::scheduler
