// Turns a client's token ids into text.

#ifndef QUIRE_SCHEDULER_API_TOKEN_DECODING_H_
#define QUIRE_SCHEDULER_API_TOKEN_DECODING_H_

#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "common/step/limits.h"
#include "scheduler/api/caller.h"
#include "scheduler/api/generation.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

// Returns one token's text, cheaply enough for any thread. A special token
// gives its text, and an unknown id gives nothing.
TokenSpelling SpellToken(const TokenTexts& texts, TokenId token);

// Checks `tokens` and decodes them. `limits` are unset until the workers have
// loaded. `memory` is left counting the text.
absl::StatusOr<std::string> DecodeTokens(
    const Tokenizer& tokenizer, std::span<const TokenId> tokens,
    bool skip_special_tokens, const std::optional<StepLimits>& limits,
    MemoryLease& memory);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_TOKEN_DECODING_H_
