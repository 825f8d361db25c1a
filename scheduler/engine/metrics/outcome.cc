#include "scheduler/engine/metrics/outcome.h"

#include <array>

namespace quire::scheduler {
namespace {

// In the order of Outcome.
constexpr std::array kOutcomeNames = {
    "stop",    "length",          "cancelled",  "deadline_exceeded",
    "invalid", "unauthenticated", "overloaded", "unavailable",
    "failed"};
static_assert(kOutcomeNames.size() == kNumOutcomes);

}  // namespace

Outcome OutcomeOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kCancelled:
      return Outcome::kCancelled;
    case absl::StatusCode::kDeadlineExceeded:
      return Outcome::kDeadlineExceeded;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kUnimplemented:
      return Outcome::kInvalid;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return Outcome::kUnauthenticated;
    case absl::StatusCode::kResourceExhausted:
      return Outcome::kOverloaded;
    case absl::StatusCode::kUnavailable:
      return Outcome::kUnavailable;
    default:
      return Outcome::kFailed;
  }
}

std::string_view NameOf(Outcome outcome) {
  return kOutcomeNames[static_cast<size_t>(outcome)];
}

}  // namespace quire::scheduler
