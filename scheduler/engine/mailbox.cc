#include "scheduler/engine/mailbox.h"

#include <utility>

#include "common/error_details.h"
#include "common/status.h"

namespace quire::scheduler {

Mailbox::Mailbox(int64_t capacity, EngineStatus status)
    : capacity_(capacity), shares_(capacity), status_(std::move(status)) {}

absl::Status Mailbox::Post(TokenRequest request) {
  const std::optional<StepLimits> known_limits = limits();
  if (!known_limits) return Unavailable("the workers are not ready");
  QUIRE_RETURN_IF_ERROR(CheckRequest(request, *known_limits));
  if (request.num_choices > capacity_) {
    return InvalidField(
        "n",
        "is {}; the server holds at most {} sequences (--max-seqs plus "
        "--max-waiting)",
        request.num_choices, capacity_);
  }
  {
    const MutexLock lock(mutex_);
    if (closed_) return Unavailable("the server is shutting down");
    QUIRE_RETURN_IF_ERROR(refusal_);
    const auto displaced =
        shares_.FindRoom(request.client, request.num_choices);
    if (!displaced) return QueueIsFull(request.num_choices);
    for (const RequestId id : *displaced) {
      shares_.Displace(id);
      mail_.displaced.push_back(id);
    }
    shares_.Add(request.id, request.client, request.num_choices);
    mail_.requests.push_back(std::move(request));
  }
  arrived_.NotifyOne();
  return absl::OkStatus();
}

absl::Status Mailbox::CheckRoom(const ClientId& client,
                                int32_t num_choices) const {
  // Submit says what is wrong with these, and a retry would not help.
  if (num_choices < 1 || num_choices > capacity_) return absl::OkStatus();
  const MutexLock lock(mutex_);
  return shares_.FindRoom(client, num_choices) ? absl::OkStatus()
                                               : QueueIsFull(num_choices);
}

absl::Status Mailbox::QueueIsFull(int32_t num_choices) const {
  return Overloaded(
      "the queue is full: it has {} of at most {} sequences (--max-seqs plus "
      "--max-waiting), and the request has {}",
      shares_.held(), capacity_, num_choices);
}

template <typename Item>
bool Mailbox::Append(std::vector<Item> Mail::*list, Item item) {
  {
    const MutexLock lock(mutex_);
    if (closed_) return false;
    (mail_.*list).push_back(std::move(item));
  }
  arrived_.NotifyOne();
  return true;
}

void Mailbox::Post(EndRequest order) { Append(&Mail::end_requests, order); }

void Mailbox::Post(Pause pause) { Append(&Mail::pauses, pause); }

void Mailbox::Post(WorkerEvent event) {
  Append(&Mail::events, std::move(event));
}

void Mailbox::Post(std::shared_ptr<const GrammarVocabulary> vocabulary) {
  {
    const MutexLock lock(mutex_);
    mail_.vocabulary = std::move(vocabulary);
  }
  arrived_.NotifyOne();
}

bool Mailbox::Post(SessionRelease release) {
  return Append(&Mail::releases, std::move(release));
}

void Mailbox::Close() {
  {
    const MutexLock lock(mutex_);
    closed_ = true;
  }
  arrived_.NotifyOne();
}

std::optional<StepLimits> Mailbox::limits() const {
  const MutexLock lock(mutex_);
  if (status_.limits.num_blocks == 0) return std::nullopt;
  return status_.limits;
}

EngineStatus Mailbox::status() const {
  const MutexLock lock(mutex_);
  return status_;
}

bool Mailbox::HasMail() const {
  return !mail_.events.empty() || !mail_.requests.empty() ||
         !mail_.end_requests.empty() || !mail_.pauses.empty() ||
         !mail_.releases.empty() || mail_.vocabulary != nullptr;
}

Mail Mailbox::Take(Time deadline) {
  const MutexLock lock(mutex_);
  while (!closed_ && !HasMail() && arrived_.WaitUntil(mutex_, deadline)) {
  }
  mail_.last = closed_;
  return std::exchange(mail_, {});
}

void Mailbox::Spare(RequestId request) {
  const MutexLock lock(mutex_);
  shares_.Start(request);
}

void Mailbox::Publish(const EngineStatus& status, const absl::Status& refusal,
                      const std::vector<ChoiceOutput>& outputs) {
  const MutexLock lock(mutex_);
  status_ = status;
  refusal_ = refusal;
  for (const ChoiceOutput& output : outputs) {
    const bool is_first_token = output.queue_seconds.has_value();
    if (is_first_token) shares_.Start(output.request);
    if (output.ending != Ending::kNone) shares_.EndSequence(output.request);
  }
}

}  // namespace quire::scheduler
