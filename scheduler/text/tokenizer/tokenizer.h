#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_H_

#include <array>
#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/step/ids.h"
#include "common/work_meter.h"
#include "scheduler/text/text_range.h"
#include "scheduler/text/tokenizer/added_tokens.h"
#include "scheduler/text/tokenizer/bpe.h"
#include "scheduler/text/tokenizer/decoder.h"
#include "scheduler/text/tokenizer/normalizer.h"
#include "scheduler/text/tokenizer/post_processor.h"
#include "scheduler/text/tokenizer/pre_tokenizer.h"
#include "scheduler/text/tokenizer/token_set.h"
#include "scheduler/text/tokenizer/token_texts.h"
#include "scheduler/text/tokenizer/tokenizer_config.h"

namespace quire::scheduler {

// How far to go with a text.
struct EncodeLimits {
  WorkMeter& meter;
  size_t max_tokens = std::numeric_limits<size_t>::max();
};

struct EncodedText {
  std::vector<TokenId> ids;
  // 0, unless the text has more than `max_tokens`. Then there are no ids, and
  // this is a lower bound on their number, which is above that limit.
  size_t at_least = 0;
};

// The pipeline that a model's tokenizer files declare, giving the ids that
// transformers' AutoTokenizer gives. Truncation and padding are ignored.
// Immutable, and so thread-safe.
class Tokenizer {
 public:
  // `json` is a tokenizer.json. An unknown component is an error that names it.
  static absl::StatusOr<std::unique_ptr<const Tokenizer>> FromJson(
      const JsonReader& json, const TokenizerConfig& config = {});

  // Fails unless `text` is well-formed UTF-8. Where a token of `control` would
  // overlap one of the `guarded` ranges, its text is spelled with other tokens.
  absl::StatusOr<EncodedText> Encode(std::string_view text,
                                     bool add_special_tokens,
                                     const EncodeLimits& limits,
                                     std::span<const TextRange> guarded = {},
                                     const TokenSet& control = {}) const;
  // Without limits, for a text of the server's own.
  absl::StatusOr<std::vector<TokenId>> Encode(std::string_view text,
                                              bool add_special_tokens) const;

  // Returns the text that a Detokenizer would stream. An unknown id has none.
  std::string Decode(std::span<const TokenId> tokens,
                     bool skip_special_tokens) const;

  // The token that the files name as `eos_token`, if they name one.
  std::optional<TokenId> eos_token() const { return eos_token_; }
  std::span<const AddedToken> added_tokens() const { return added_tokens_; }
  const TokenTexts& texts() const { return texts_; }
  LeadingStrip leading_strip() const { return leading_strip_; }

 private:
  explicit Tokenizer(Bpe model) : model_(std::move(model)) {}

  // Reads every stage but the model.
  absl::Status ReadStages(const JsonReader& json, const JsonReader& stages,
                          const TokenizerConfig& config);

  absl::Status AddTokens(std::string_view text,
                         std::span<const TextRange> guarded,
                         const TokenSet& control, WorkMeter& meter,
                         TokenBuffer& tokens) const;
  // A lower bound on the tokens of normalized text that has no added token.
  size_t FewestTokens(std::string_view text) const;

  // The stages, in the order in which text passes through them.
  AddedTokenFinder raw_tokens_;
  Normalizer normalizer_;
  AddedTokenFinder normalized_tokens_;
  PreTokenizer pre_tokenizer_;
  Bpe model_;
  PostProcessor post_processor_;

  // The bytes that always become a character which the model knows.
  std::array<bool, 256> known_bytes_{};
  bool split_special_tokens_ = false;
  std::vector<TokenId> normalized_ids_;  // The ids in `normalized_tokens_`.
  std::vector<AddedToken> added_tokens_;
  std::optional<TokenId> eos_token_;
  TokenTexts texts_;
  LeadingStrip leading_strip_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKENIZER_H_
