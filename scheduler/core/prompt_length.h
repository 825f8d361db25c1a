// The numbers in the error for a prompt that is too long. They travel in the
// Status, so that a dialect can word the error as its clients expect.

#ifndef QUIRE_SCHEDULER_CORE_PROMPT_LENGTH_H_
#define QUIRE_SCHEDULER_CORE_PROMPT_LENGTH_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"

namespace quire::scheduler {

struct PromptLength {
  int64_t tokens = 0;  // At least this many.
  int64_t limit = 0;   // The longest prompt that leaves room for output.
};

absl::Status WithPromptLength(absl::Status error, PromptLength length);
std::optional<PromptLength> PromptLengthOf(const absl::Status& error);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_PROMPT_LENGTH_H_
