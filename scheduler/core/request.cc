#include "scheduler/core/request.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "common/error_details.h"
#include "common/rounding.h"
#include "common/status.h"

namespace quire::scheduler {

int32_t Limits::max_length() const {
  const auto fits = [this](int64_t count) {
    int64_t needed = 0;
    for (const int64_t window : group_windows) {
      const int64_t in_window = DivideUp<int64_t>(window - 1, block_size) + 1;
      needed += window == kNoWindow ? count : std::min(count, in_window);
    }
    return needed <= num_blocks;
  };
  if (block_size == 0) return 0;
  // Bisects for the most blocks in a table.
  int64_t low = 0;
  int64_t high = DivideUp<int64_t>(max_model_len, block_size);
  while (low < high) {
    const int64_t middle = (low + high + 1) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return std::min<int64_t>(low * block_size, max_model_len);
}

absl::Status CheckRequest(const TokenRequest& request, const Limits& limits) {
  if (request.num_choices < 1) {
    return InvalidField("n", "is {}; it must be 1 or more",
                        request.num_choices);
  }
  if (request.max_tokens < 1) {
    return InvalidField("max_tokens", "is {}; it must be 1 or more",
                        request.max_tokens);
  }
  const int64_t length = std::ssize(request.prompt);
  if (length == 0) {
    return WithField(InvalidArgument("the prompt has no tokens"), "prompt");
  }
  if (const int32_t most = limits.max_length(); length >= most) {
    const std::string place =
        length >= limits.max_model_len
            ? fmt::format("context of {} tokens (max_model_len)",
                          limits.max_model_len)
            : fmt::format("KV pool of {} tokens (--kv-memory, --num-blocks)",
                          most);
    // The first words are OpenAI's, because clients such as LiteLLM match them.
    return WithReason(
        InvalidArgument(
            "This model's maximum context length is {} tokens. However, the "
            "prompt has {} tokens, which leaves no room for output in the {}.",
            most, length, place),
        reason::kPromptTooLong);
  }
  for (const TokenId token : request.prompt) {
    if (!limits.InVocabulary(token)) {
      return WithField(
          InvalidArgument(
              "the prompt has token id {}, outside the vocabulary (0 to {})",
              token, limits.vocab_size - 1),
          "prompt");
    }
  }
  return absl::OkStatus();
}

}  // namespace quire::scheduler
