#include "scheduler/api/token_decoding.h"

#include <algorithm>
#include <cstddef>

#include "common/error_details.h"
#include "common/status.h"
#include "common/utf8.h"
#include "scheduler/api/sampling_options.h"

namespace quire::scheduler {
namespace {

constexpr size_t kMaxDecodedBytes = size_t{64} << 20;

}  // namespace

TokenSpelling SpellToken(const TokenTexts& texts, TokenId token) {
  TokenSpelling spelling;
  if (texts.IsSkipped(token, /*skip_special=*/false)) return spelling;
  spelling.bytes = texts.Bytes(token, /*is_first=*/false);
  std::string bytes = spelling.bytes;
  MoveCharacters(bytes, /*more_to_come=*/false, spelling.text);
  return spelling;
}

absl::StatusOr<std::string> DecodeTokens(
    const Tokenizer& tokenizer, std::span<const TokenId> tokens,
    bool skip_special_tokens, const std::optional<StepLimits>& limits,
    MemoryLease& memory) {
  const TokenTexts& texts = tokenizer.texts();
  size_t bytes = 0;
  for (const TokenId token : tokens) {
    // Only the workers know how far the model's vocabulary goes.
    if (token >= texts.size() && !limits) return NotReady();
    if (texts.IsSkipped(token, skip_special_tokens)) continue;
    bytes += texts.Bytes(token, /*is_first=*/false).size();
  }
  QUIRE_RETURN_IF_ERROR(
      CheckTokenIds("token_ids", tokens,
                    std::max(texts.size(), limits ? limits->vocab_size : 0)));
  if (bytes > kMaxDecodedBytes) {
    return InvalidField("token_ids", "decode to {} bytes; the limit is {}",
                        bytes, kMaxDecodedBytes);
  }
  // The text doubles as it grows, and a stray byte becomes three.
  QUIRE_RETURN_IF_ERROR(
      memory.Resize(3 * (bytes + 2 * tokens.size()), "the decoded text"));
  std::string text = tokenizer.Decode(tokens, skip_special_tokens);
  memory.Force(text.capacity());
  return text;
}

}  // namespace quire::scheduler
