#include "scheduler/core/prompt_length.h"

#include <cstring>
#include <string>

#include "absl/strings/cord.h"

namespace quire::scheduler {
namespace {

constexpr char kKey[] = "quire/prompt_length";

}  // namespace

absl::Status WithPromptLength(absl::Status error, PromptLength length) {
  std::string bytes(sizeof(length), '\0');
  std::memcpy(bytes.data(), &length, sizeof(length));
  error.SetPayload(kKey, absl::Cord(bytes));
  return error;
}

std::optional<PromptLength> PromptLengthOf(const absl::Status& error) {
  const std::string bytes(error.GetPayload(kKey).value_or(absl::Cord()));
  PromptLength length;
  if (bytes.size() != sizeof(length)) return std::nullopt;
  std::memcpy(&length, bytes.data(), sizeof(length));
  return length;
}

}  // namespace quire::scheduler
