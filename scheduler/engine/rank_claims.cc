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

void RejectWorker(WorkerLink* link, const absl::Status& reason) {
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

void RankClaims::ProbeHolder(const std::shared_ptr<WorkerLink>& holder) {
  for (Claim& claim : claims_) {
    if (claim.probed == holder) continue;
    claim.probed = holder;
    claim.answered = false;
    claim.deadline = SecondsFromNow(timeout_seconds_);
    holder->Send(Probe());
  }
}

void RankClaims::NoteAnswer() {
  for (Claim& claim : claims_) claim.answered = true;
}

Time RankClaims::NextDeadline() const {
  Time next = kNever;
  for (const Claim& claim : claims_) next = std::min(next, claim.deadline);
  return next;
}

bool RankClaims::IsSilent(const std::shared_ptr<WorkerLink>& holder,
                          Time now) const {
  return std::any_of(claims_.begin(), claims_.end(), [&](const Claim& claim) {
    return claim.IsDue(holder, now) && !claim.answered;
  });
}

void RankClaims::RejectExpired(const std::shared_ptr<WorkerLink>& holder,
                               bool leaving, Time now) {
  for (auto claim = claims_.begin(); claim != claims_.end();) {
    if (!claim->IsDue(holder, now)) {
      ++claim;
    } else if (leaving) {
      claim->deadline = kNever;
    } else {
      RejectWorker(
          claim->claimant.link.get(),
          FailedPrecondition("--rank {} is taken by another worker", rank_));
      claim = claims_.erase(claim);
    }
  }
}

void RankClaims::CloseAll(const absl::Status& status) {
  for (const Claim& claim : claims_) claim.claimant.link->Close(status);
  claims_.clear();
}

}  // namespace quire::scheduler
