#include "common/grammar/matcher.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "common/grammar/llguidance.h"
#include "common/status.h"

namespace quire::grammar {
namespace {

// These count work, not time, so a grammar fails everywhere or nowhere.
constexpr LlgParserLimits kLimits = {.max_items_in_row = 2000,
                                     .initial_lexer_fuel = 1'000'000,
                                     .step_lexer_fuel = 200'000,
                                     .step_max_items = 50'000,
                                     .max_lexer_states = 250'000,
                                     .max_grammar_size = 500'000,
                                     .precompute_large_lexemes = true,
                                     // They would quote the output.
                                     .verbose_errors = false};

constexpr std::string_view kNoToken = "no token can continue the grammar";

bool Has(std::span<const uint32_t> mask, TokenId token) {
  const auto word = static_cast<size_t>(token) / 32;
  return word < mask.size() && (mask[word] >> (token % 32) & 1) != 0;
}

}  // namespace

void Matcher::Free::operator()(LlgMatcher* matcher) const {
  llg_free_matcher(matcher);
}

Matcher::Matcher(Vocabulary vocabulary, LlgMatcher* matcher)
    : vocabulary_(std::move(vocabulary)), matcher_(matcher) {}

absl::StatusOr<Matcher> Matcher::Compile(const Vocabulary& vocabulary,
                                         const std::string& grammar) {
  if (grammar.find('\0') != std::string::npos) {
    return InvalidArgument("the grammar has a NUL byte");
  }
  const LlgConstraintInit init = {
      .tokenizer = vocabulary.index_->tokenizer.get(), .limits = kLimits};
  Matcher matcher(vocabulary,
                  llg_new_matcher(&init, "llguidance", grammar.c_str()));
  // This finds a grammar that cannot start, and clones inherit the work.
  std::vector<uint32_t> mask(vocabulary.mask_words());
  QUIRE_RETURN_IF_ERROR(matcher.FillMask(mask));
  return matcher;
}

Matcher Matcher::Clone() const {
  Matcher clone(vocabulary_, llg_clone_matcher(matcher_.get()));
  clone.ended_ = ended_;
  clone.status_ = status_;
  return clone;
}

absl::Status Matcher::Consume(TokenId token) {
  QUIRE_RETURN_IF_ERROR(status_);
  const Vocabulary::Index& index = *vocabulary_.index_;
  if (Has(index.text_tokens, token) && !ended_) {
    if (llg_matcher_consume_token(matcher_.get(), token) == 0) return status_;
    return NoteError();
  }
  ended_ = IsAccepting() && std::count(index.end_tokens.begin(),
                                       index.end_tokens.end(), token) > 0;
  if (!ended_) status_ = InvalidArgument("the grammar forbids token {}", token);
  return status_;
}

absl::Status Matcher::FillMask(std::span<uint32_t> mask) {
  QUIRE_RETURN_IF_ERROR(status_);
  const Vocabulary::Index& index = *vocabulary_.index_;
  QUIRE_CHECK(mask.size() == index.text_tokens.size());
  uint32_t any = 0;
  if (ended_) {
    std::fill(mask.begin(), mask.end(), 0);
  } else {
    if (llg_matcher_compute_mask_into(matcher_.get(), mask.data(),
                                      mask.size_bytes()) != 0) {
      return NoteError();
    }
    // Lark can name any token by its id, whether or not it has bytes.
    for (size_t i = 0; i < mask.size(); ++i) {
      mask[i] &= index.text_tokens[i];
      any |= mask[i];
    }
  }
  if (IsAccepting()) {
    for (const TokenId token : index.end_tokens) {
      mask[token / 32] |= 1U << (token % 32);
    }
  } else if (any == 0) {
    status_ = InvalidArgument("{}", kNoToken);
  }
  return status_;
}

bool Matcher::IsAccepting() {
  return status_.ok() && llg_matcher_is_accepting(matcher_.get());
}

absl::Status Matcher::NoteError() {
  const char* error = llg_matcher_get_error(matcher_.get());
  std::string_view message = error != nullptr ? error : "llguidance failed";
  for (const std::string_view trailer : {"\n<backtrace>", "\n<non-verbose/>"}) {
    message = message.substr(0, message.find(trailer));
  }
  if (message == "NoExtensionBias") message = kNoToken;
  status_ = InvalidArgument("{}", message);
  return status_;
}

}  // namespace quire::grammar
