#include "scheduler/core/request.h"

#include <iterator>
#include <string>

#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/core/prompt_length.h"

namespace quire::scheduler {

absl::Status CheckRequest(const TokenRequest& request,
                          const StepLimits& limits) {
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
  if (length >= limits.max_length()) return PromptTooLong(limits, length);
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

absl::Status PromptTooLong(const StepLimits& limits, int64_t length,
                           bool at_least) {
  const std::string place =
      length >= limits.max_model_len
          ? fmt::format("context of {} tokens (max_model_len)",
                        limits.max_model_len)
          : fmt::format("KV pool of {} tokens (--kv-memory, --num-blocks)",
                        limits.max_length());
  // The first words are OpenAI's, because clients such as LiteLLM match them.
  const absl::Status error = WithReason(
      InvalidArgument(
          "This model's maximum context length is {} tokens. However, the "
          "prompt has {}{} tokens, which leaves no room for output in the {}.",
          limits.max_length(), at_least ? "at least " : "", length, place),
      reason::kPromptTooLong);
  return WithPromptLength(error,
                          {.tokens = length, .limit = limits.max_length() - 1});
}

}  // namespace quire::scheduler
