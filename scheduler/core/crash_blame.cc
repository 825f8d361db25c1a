#include "scheduler/core/crash_blame.h"

#include <algorithm>
#include <tuple>

#include "common/status.h"

namespace quire::scheduler {

std::vector<std::pair<RequestId, absl::Status>> CrashBlame::NoteCrash(
    std::span<const RequestState* const> in_flight) {
  // Of those that have seen as many crashes, the youngest came when they began.
  const auto likelihood = [](const Record& record) {
    return std::tuple(record.on_probation, record.crashes,
                      record.request->submitted.num_choices,
                      record.request->share.turn.serial);
  };
  std::vector<std::pair<RequestId, absl::Status>> culprits;
  Record* likeliest = nullptr;
  for (const RequestState* request : in_flight) {
    Record& record = records_[request->submitted.id];
    record.request = request;
    if (record.crashes_without_progress++ == 0) {
      record.tokens_to_progress = std::max(1, request->share.slots);
    }
    ++record.crashes;
    record.crashes_on_probation += record.on_probation;
    record.steps_since_crash = 0;
    if (absl::Status error = Verdict(record); !error.ok()) {
      culprits.emplace_back(request->submitted.id, std::move(error));
    }
    if (likeliest == nullptr || likelihood(record) > likelihood(*likeliest)) {
      likeliest = &record;
    }
  }
  if (!culprits.empty()) {
    // The crashes so far are explained.
    for (auto& [id, record] : records_) record.crashes = 0;
  } else if (likeliest != nullptr &&
             likeliest->crashes >= kCrashesToProbation) {
    likeliest->on_probation = true;
  }
  return culprits;
}

absl::Status CrashBlame::Verdict(const Record& record) {
  const auto error = [](int crashes, int alone) {
    return Internal(
        "the workers were lost {} times in a row while computing this "
        "request, the last {} with no other request",
        crashes, alone);
  };
  if (record.crashes_without_progress >= kCrashesToFail) {
    return error(kCrashesToFail, kCrashesToFail - kCrashesToSuspect);
  }
  if (record.crashes_on_probation >= kCrashesOnProbationToFail) {
    return error(kCrashesToProbation + kCrashesOnProbationToFail,
                 kCrashesOnProbationToFail);
  }
  return absl::OkStatus();
}

void CrashBlame::NoteStep(RequestId request, int64_t step) {
  const auto found = records_.find(request);
  if (found == records_.end()) return;
  Record& record = found->second;
  if (std::exchange(record.last_step, step) == step) return;
  // A long prefill may take as many steps, and crash at its end every time.
  if (++record.steps_since_crash >= kStepsToAcquit &&
      record.crashes_without_progress == 0) {
    records_.erase(found);
  }
}

void CrashBlame::NoteTokens(RequestId request, int64_t count) {
  const auto found = records_.find(request);
  if (found == records_.end()) return;
  Record& record = found->second;
  record.tokens_to_progress -= count;
  if (record.tokens_to_progress <= 0) record.crashes_without_progress = 0;
}

const RequestState* CrashBlame::Suspect() const {
  const Record* suspect = nullptr;
  for (const auto& [id, record] : records_) {
    const int crashes = record.crashes_without_progress;
    if (record.request->share.paused) continue;
    if (crashes < kCrashesToSuspect && !record.on_probation) continue;
    if (suspect == nullptr || crashes > suspect->crashes_without_progress) {
      suspect = &record;
    }
  }
  return suspect == nullptr ? nullptr : suspect->request;
}

}  // namespace quire::scheduler
