#include "scheduler/engine/rank_claims.h"

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

WorkerLink::Message Probe() {
  auto message = std::make_shared<worker_protocol::SchedulerMessage>();
  message->mutable_probe();
  return message;
}

}  // namespace

void TurnAway(WorkerLink* link, const absl::Status& reason) {
  LogWarning("turned a worker away: {}", MessageOf(reason));
  link->Close(reason);
}

void RankClaims::Add(Claimant claimant) {
  claims_.push_back({.claimant = std::move(claimant)});
}

void RankClaims::Withdraw(const std::shared_ptr<WorkerLink>& link) {
  std::erase_if(
      claims_, [&](const Claim& claim) { return claim.claimant.link == link; });
}

std::optional<RankClaims::Claimant> RankClaims::TakeFirst() {
  if (claims_.empty()) return std::nullopt;
  Claimant first = std::move(claims_.front().claimant);
  claims_.erase(claims_.begin());
  return first;
}

void RankClaims::Challenge(const std::shared_ptr<WorkerLink>& seated) {
  for (Claim& claim : claims_) {
    if (claim.rival == seated) continue;
    claim.rival = seated;
    claim.rival_answered = false;
    claim.deadline = SecondsFromNow(patience_seconds_);
    seated->Send(Probe());
  }
}

void RankClaims::NoteAnswer() {
  for (Claim& claim : claims_) claim.rival_answered = true;
}

Time RankClaims::NextDeadline() const {
  Time next = kNever;
  for (const Claim& claim : claims_) next = std::min(next, claim.deadline);
  return next;
}

bool RankClaims::IsSilent(const std::shared_ptr<WorkerLink>& seated,
                          Time now) const {
  return std::any_of(claims_.begin(), claims_.end(), [&](const Claim& claim) {
    return claim.IsDue(seated, now) && !claim.rival_answered;
  });
}

void RankClaims::Uphold(const std::shared_ptr<WorkerLink>& seated, bool leaving,
                        Time now) {
  for (auto claim = claims_.begin(); claim != claims_.end();) {
    if (!claim->IsDue(seated, now)) {
      ++claim;
    } else if (leaving) {
      claim->deadline = kNever;
    } else {
      TurnAway(
          claim->claimant.link.get(),
          FailedPrecondition("--rank {} is taken by another worker", rank_));
      claim = claims_.erase(claim);
    }
  }
}

void RankClaims::Dismiss(const absl::Status& status) {
  for (const Claim& claim : claims_) claim.claimant.link->Close(status);
  claims_.clear();
}

}  // namespace quire::scheduler
