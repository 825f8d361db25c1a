#include "scheduler/engine/worker_group.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "common/crypto/content_hash.h"
#include "common/log.h"
#include "common/status.h"
#include "fmt/format.h"
#include "proto/step_codec.h"

namespace quire::scheduler {
namespace {

namespace pb = worker_protocol;

void Encode(const ModelVersion& model, pb::ModelVersion* out) {
  out->set_repository(model.repository);
  out->set_revision(model.revision);
  out->set_commit(model.commit);
  for (const auto& [name, hash] : model.file_hashes) {
    pb::ModelVersion::File* file = out->add_files();
    file->set_name(name);
    file->set_hash(hash);
  }
}

WorkerLink::Message WelcomeFor(const EngineOptions& options,
                               const std::string& weights_hash) {
  const SchedulerFlags& flags = options.flags;
  auto message = std::make_shared<pb::SchedulerMessage>();
  pb::Welcome* welcome = message->mutable_welcome();
  welcome->set_num_ranks(flags.tp);
  EncodeLimits({.max_model_len = flags.max_model_len,
                .max_seqs = flags.max_seqs,
                .max_batch_tokens = flags.max_batch_tokens,
                .block_size = flags.block_size},
               welcome->mutable_limits());
  welcome->set_step_timeout_seconds(flags.step_timeout_seconds);
  welcome->set_silence_seconds(SilenceSeconds(flags));
  Encode(options.model, welcome->mutable_model());
  welcome->set_weights_hash(weights_hash);
  return message;
}

absl::Status CheckJoin(const pb::Join& join, const EngineOptions& options) {
  if (join.protocol_version() != kWorkerProtocolVersion) {
    return FailedPrecondition(
        "the worker speaks protocol version {} and the scheduler {}; run both "
        "from one release",
        join.protocol_version(), kWorkerProtocolVersion);
  }
  if (join.rank() < 0 || join.rank() >= options.flags.tp) {
    return FailedPrecondition(
        "--rank {} is out of range: the scheduler has --tp {}", join.rank(),
        options.flags.tp);
  }
  return absl::OkStatus();
}

}  // namespace

WorkerGroup::WorkerGroup(const EngineOptions* options, Observer* observer)
    : options_(*options),
      observer_(*observer),
      members_(options->flags.tp),
      ranks_(options->flags.tp) {
  for (int rank = 0; rank < options->flags.tp; ++rank) {
    claims_.emplace_back(rank, options->duplicate_rank_seconds);
  }
}

std::optional<StepResult> WorkerGroup::Handle(const WorkerEvent& event) {
  const auto member =
      std::find_if(members_.begin(), members_.end(),
                   [&](const Member& m) { return m.link == event.link; });
  if (member == members_.end()) {
    HandleNonMember(event);
  } else if (member == members_.begin() && serving() && event.message &&
             event.message->has_result()) {
    return TakeResult(event.message->result());
  } else {
    const auto rank = static_cast<int>(member - members_.begin());
    const absl::Status status = event.message
                                    ? HandleMember(rank, *event.message)
                                    : Unavailable("its stream ended");
    if (!status.ok()) Lose(rank, status);
  }
  AssignRanks();
  return std::nullopt;
}

void WorkerGroup::HandleNonMember(const WorkerEvent& event) {
  for (RankClaims& claims : claims_) claims.Withdraw(event.link);
  if (!event.message) return;
  if (!event.message->has_join()) {
    // Mostly a late message on a stream that is closed already.
    event.link->Close(Aborted("a worker must send Join and await Welcome"));
    return;
  }
  const pb::Join& join = event.message->join();
  if (const absl::Status status = CheckJoin(join, options_); !status.ok()) {
    RejectWorker(event.link.get(), status);
    return;
  }
  const Member& holder = members_[join.rank()];
  if (holder.link != nullptr && holder.identity == join.identity()) {
    Lose(join.rank(), Unavailable("it has dialled again"));
  }
  claims_[join.rank()].Add({event.link, join.identity()});
}

void WorkerGroup::AssignRanks() {
  for (int rank = 0; rank < std::ssize(members_); ++rank) {
    Member& member = members_[rank];
    if (member.link == nullptr) {
      std::optional<RankClaims::Claimant> first = claims_[rank].TakeFirst();
      if (!first) continue;
      member = {.link = std::move(first->link), .identity = first->identity};
      member.link->Send(
          WelcomeFor(options_, served_ ? served_->weights_hash() : ""));
      ranks_[rank].connected = true;
      LogMissingRanks(rank);
    }
    claims_[rank].ProbeHolder(member.link);
  }
}

void WorkerGroup::LogMissingRanks(int joined) const {
  std::vector<int> missing;
  for (int rank = 0; rank < std::ssize(members_); ++rank) {
    if (members_[rank].link == nullptr) missing.push_back(rank);
  }
  if (missing.empty()) return;
  LogInfo("rank {} joined; waiting for rank{} {}", joined,
          missing.size() > 1 ? "s" : "", fmt::join(missing, ", "));
}

void WorkerGroup::ResolveClaims(Time now) {
  for (int rank = 0; rank < std::ssize(members_); ++rank) {
    const Member& member = members_[rank];
    if (claims_[rank].IsSilent(member.link, now)) {
      Lose(rank, Unavailable("it is silent, and another worker waits"));
    } else {
      claims_[rank].RejectExpired(member.link, member.leaving, now);
    }
  }
}

absl::Status WorkerGroup::HandleMember(int rank,
                                       const pb::WorkerMessage& message) {
  const Member& member = members_[rank];
  const bool connecting =
      phase_ == Phase::kConnecting && !member.offer && !member.ready;
  if (message.has_loaded() && !member.report) {
    return OnLoaded(rank, message.loaded());
  }
  if (message.has_offer() && connecting) {
    OnOffer(rank, message.offer().data());
    return absl::OkStatus();
  }
  if (message.has_ready() && connecting) {
    ranks_[rank].free_memory_bytes = message.ready().free_memory_bytes();
    OnReady(rank, message.ready().collective());
    return absl::OkStatus();
  }
  if (message.has_memory()) {
    ranks_[rank].free_memory_bytes = message.memory().free_bytes();
    return absl::OkStatus();
  }
  if (message.has_saturated_kv()) {
    observer_.OnSaturatedKv(message.saturated_kv().count());
    return absl::OkStatus();
  }
  if (message.has_mask_ready() && rank == 0 && serving()) {
    observer_.OnMaskReady(
        {message.mask_ready().constraint(), message.mask_ready().choice()});
    return absl::OkStatus();
  }
  if (message.has_alive()) {
    claims_[rank].NoteAnswer();
    return absl::OkStatus();
  }
  if (message.has_leaving()) return OnLeaving(rank);
  if (message.has_failure()) return Aborted("{}", message.failure().message());
  return Aborted("it sent a message (field {}) out of turn",
                 static_cast<int>(message.kind_case()));
}

absl::Status WorkerGroup::OnLoaded(int rank, const pb::Loaded& loaded) {
  QUIRE_RETURN_IF_ERROR(CheckReport(loaded));
  QUIRE_RETURN_IF_ERROR(CheckWeights(loaded.weights_hash()));
  if (served_) {
    QUIRE_RETURN_IF_ERROR(CheckFit(rank, loaded, *served_, limits_.num_blocks));
  }
  members_[rank].report = loaded;
  ranks_[rank] = {
      .connected = true,
      .device = fmt::format("{}, {}", loaded.device(), loaded.number_types()),
      .weight_bytes = loaded.weight_bytes(),
      .kv_bytes_per_block = loaded.kv_bytes_per_block(),
      .free_memory_bytes = loaded.free_memory_bytes()};
  if (std::all_of(members_.begin(), members_.end(),
                  [](const Member& m) { return m.report.has_value(); })) {
    StartEpoch();
  }
  return absl::OkStatus();
}

absl::Status WorkerGroup::CheckWeights(const std::string& hash) const {
  if (served_ && hash != served_->weights_hash()) {
    return FailedPrecondition(
        "its weights differ from those that this server started with (hash "
        "{:.32}, not {}): put the model's files back, or restart the server "
        "to serve the new ones",
        hash, served_->weights_hash());
  }
  for (int rank = 0; rank < std::ssize(members_); ++rank) {
    const Member& other = members_[rank];
    if (!other.report || other.report->weights_hash() == hash) continue;
    return FailedPrecondition(
        "its weights differ from those that rank {} has loaded (hash {:.32}, "
        "not {:.32}): give every rank the same model",
        rank, hash, other.report->weights_hash());
  }
  return absl::OkStatus();
}

std::string WorkerGroup::model_identity() const {
  std::string listing = served_->weights_hash() + "\n";
  for (const auto& [name, hash] : options_.model.file_hashes) {
    listing += fmt::format("{} {}\n", hash, name);
  }
  return ContentHash(listing);
}

absl::Status WorkerGroup::OnLeaving(int rank) {
  members_[rank].leaving = true;
  if (!serving()) return Unavailable("it was told to stop");
  LogInfo("rank {} was told to stop, and serves until no request runs", rank);
  leaving_since_ = std::min(leaving_since_, Clock::now());
  return absl::OkStatus();
}

void WorkerGroup::SetIdle(bool idle) {
  if (!idle) {
    idle_since_ = kNever;
  } else if (idle_since_ == kNever) {
    idle_since_ = Clock::now();
  }
}

Time WorkerGroup::ReleaseTime() const {
  if (leaving_since_ == kNever) return kNever;
  const Time latest =
      SecondsAfter(leaving_since_, options_.flags.drain_timeout_seconds);
  if (idle_since_ == kNever) return latest;
  return std::min(latest, SecondsAfter(std::max(idle_since_, leaving_since_),
                                       options_.release_quiet_seconds));
}

void WorkerGroup::StartEpoch() {
  if (!served_) {
    std::vector<RankReport> reports;
    reports.reserve(members_.size());
    for (const Member& member : members_) reports.push_back(*member.report);
    const absl::StatusOr<StepLimits> limits =
        ChooseLimits(options_.flags, reports);
    if (!limits.ok()) {
      observer_.OnFatalError(limits.status());
      return;
    }
    limits_ = *limits;
  }
  phase_ = Phase::kConnecting;
  // Connecting includes a warm-up step, which is slower than the rest.
  deadline_ = SecondsFromNow(options_.flags.step_timeout_seconds +
                             options_.flags.outage_timeout_seconds);
  pb::SchedulerMessage message;
  message.mutable_start_epoch()->set_epoch(++epoch_);
  message.mutable_start_epoch()->set_num_blocks(limits_.num_blocks);
  Broadcast(std::move(message));
}

void WorkerGroup::OnOffer(int rank, const std::string& offer) {
  members_[rank].offer = offer;
  if (!std::all_of(members_.begin(), members_.end(),
                   [](const Member& m) { return m.offer.has_value(); })) {
    return;
  }
  pb::SchedulerMessage message;
  for (Member& member : members_) {
    message.mutable_offers()->add_data(*std::exchange(member.offer, {}));
  }
  Broadcast(std::move(message));
}

void WorkerGroup::OnReady(int rank, const std::string& collective) {
  members_[rank].ready = true;
  if (!std::all_of(members_.begin(), members_.end(),
                   [](const Member& m) { return m.ready; })) {
    return;
  }
  phase_ = Phase::kServing;
  deadline_ = kNever;
  collective_ = collective;
  served_ = members_[0].report;
  LogInfo(
      "epoch {}: ranks {}, collective {}, KV pool of {} blocks of {} tokens",
      epoch_, members_.size(), collective_, limits_.num_blocks,
      limits_.block_size);
  if (vocabulary_ != nullptr) members_[0].link->Send(vocabulary_);
  observer_.OnServing(epoch_, limits_);
}

void WorkerGroup::SetGrammarVocabulary(const GrammarVocabulary& vocabulary) {
  auto message = std::make_shared<pb::SchedulerMessage>();
  EncodeVocabulary(vocabulary, message->mutable_grammar_vocabulary());
  vocabulary_ = std::move(message);
  if (serving()) members_[0].link->Send(vocabulary_);
}

void WorkerGroup::Submit(const StepPlan& plan) {
  QUIRE_CHECK(serving());
  if (steps_in_flight_++ == 0) {
    deadline_ = SecondsFromNow(options_.flags.step_timeout_seconds);
  }
  pb::SchedulerMessage message;
  EncodePlan(plan, message.mutable_plan());
  if (plan.new_constraints.empty() || members_.size() == 1) {
    Broadcast(std::move(message));
    return;
  }
  // Constraints can be large, and only rank 0 draws.
  google::protobuf::RepeatedPtrField<pb::NewConstraint> constraints;
  constraints.Swap(message.mutable_plan()->mutable_new_constraints());
  Broadcast(message, /*first_rank=*/1);
  constraints.Swap(message.mutable_plan()->mutable_new_constraints());
  members_[0].link->Send(
      std::make_shared<const pb::SchedulerMessage>(std::move(message)));
}

std::optional<StepResult> WorkerGroup::TakeResult(const pb::Result& wire) {
  if (wire.epoch() < epoch_) return std::nullopt;
  absl::StatusOr<StepResult> result = DecodeResult(wire);
  if (!result.ok()) {
    RejectResult(result.status());
    return std::nullopt;
  }
  deadline_ = --steps_in_flight_ == 0
                  ? kNever
                  : SecondsFromNow(options_.flags.step_timeout_seconds);
  return *std::move(result);
}

void WorkerGroup::RejectResult(const absl::Status& reason) {
  Lose(0, Aborted("malformed result: {}", MessageOf(reason)));
  AssignRanks();
}

Time WorkerGroup::NextDeadline() const {
  Time next = std::min(deadline_, ReleaseTime());
  for (const RankClaims& claims : claims_) {
    next = std::min(next, claims.NextDeadline());
  }
  return next;
}

void WorkerGroup::CheckDeadlines() {
  const Time now = Clock::now();
  if (deadline_ <= now) {
    EndEpoch(Aborted("{} took too long (--step-timeout {})",
                     serving() ? "a step" : "connecting the ranks",
                     options_.flags.step_timeout_seconds));
  }
  if (ReleaseTime() <= now) EndEpoch(Aborted("a rank was told to stop"));
  ResolveClaims(now);
  AssignRanks();
}

void WorkerGroup::Lose(int rank, const absl::Status& reason) {
  const absl::Status status = WithContext(reason, fmt::format("rank {}", rank));
  if (phase_ != Phase::kGathering) {
    EndEpoch(status);
    return;
  }
  // No epoch has begun, so the other ranks can go on loading.
  LogWarning("lost {}", MessageOf(status));
  RemoveMember(rank, status);
}

void WorkerGroup::EndEpoch(const absl::Status& reason) {
  const absl::Status status =
      Unavailable("epoch {} has ended: {}", epoch_, MessageOf(reason));
  LogWarning("{}", MessageOf(status));
  for (int rank = 0; rank < std::ssize(members_); ++rank)
    RemoveMember(rank, status);
  steps_in_flight_ = 0;
  leaving_since_ = kNever;
  deadline_ = kNever;
  if (std::exchange(phase_, Phase::kGathering) == Phase::kServing) {
    observer_.OnEpochEnded();
  }
}

void WorkerGroup::CloseAll(const absl::Status& status) {
  for (int rank = 0; rank < std::ssize(members_); ++rank)
    RemoveMember(rank, status);
  for (RankClaims& claims : claims_) claims.CloseAll(status);
  phase_ = Phase::kGathering;
}

void WorkerGroup::RemoveMember(int rank, const absl::Status& status) {
  if (const Member& member = members_[rank]; member.link != nullptr) {
    member.link->Close(member.leaving ? absl::OkStatus() : status);
  }
  members_[rank] = {};
  ranks_[rank].connected = false;
}

void WorkerGroup::Broadcast(pb::SchedulerMessage message, int first_rank) {
  const auto shared =
      std::make_shared<const pb::SchedulerMessage>(std::move(message));
  for (const Member& member : std::span(members_).subspan(first_rank)) {
    member.link->Send(shared);
  }
}

}  // namespace quire::scheduler
