#include "scheduler/api/output_constrainer.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/api/sampling_options.h"
#include "scheduler/text/grammar/output_grammar.h"
#include "scheduler/text/output/tool_set.h"

namespace quire::scheduler {
namespace {

bool Contains(std::span<const TokenId> tokens, TokenId token) {
  return std::ranges::find(tokens, token) != tokens.end();
}

void SortAndDropRepeats(std::vector<TokenId>& tokens) {
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
}

absl::StatusOr<std::vector<TokenId>> ResolveAllowedTokens(
    const std::optional<std::vector<TokenId>>& given, int32_t vocab_size) {
  constexpr std::string_view kField = "allowed_token_ids";
  if (!given) return std::vector<TokenId>();
  if (given->empty()) return InvalidField(kField, "is empty");
  QUIRE_RETURN_IF_ERROR(CheckCount(kField, given->size(), vocab_size));
  QUIRE_RETURN_IF_ERROR(CheckTokenIds(kField, *given, vocab_size));
  std::vector<TokenId> tokens = *given;
  SortAndDropRepeats(tokens);
  return tokens;
}

absl::Status NoEndToken(std::string_view field) {
  return WithField(
      FailedPrecondition("{} needs an end-of-sequence token, and the model has "
                         "none: give one with --generation-config",
                         field),
      field);
}

}  // namespace

std::vector<TokenId> SpecialTokensOf(const Tokenizer& tokenizer,
                                     std::span<const std::string_view> texts) {
  const TokenTexts& spellings = tokenizer.texts();
  std::vector<TokenId> tokens;
  for (const std::string_view text : texts) {
    const auto ids = tokenizer.Encode(text, /*add_special_tokens=*/false);
    if (!ids.ok() || ids->size() != 1) continue;
    const TokenId id = ids->front();
    if (spellings.IsSkipped(id, /*skip_special=*/true) &&
        !spellings.IsSkipped(id, /*skip_special=*/false) &&
        spellings.Bytes(id, /*is_first=*/false) == text) {
      tokens.push_back(id);
    }
  }
  return tokens;
}

OutputConstrainer::OutputConstrainer(const Tokenizer& tokenizer,
                                     const GenerationDefaults& defaults,
                                     std::span<const std::string_view> markers)
    : tokenizer_(tokenizer),
      marker_tokens_(SpecialTokensOf(tokenizer, markers)) {
  // A grammar would otherwise ban a stop string that is a special token.
  const std::vector<std::string_view> stops(defaults.stop_strings.begin(),
                                            defaults.stop_strings.end());
  end_tokens_ = SpecialTokensOf(tokenizer, stops);
  for (const TokenId token : defaults.eos_tokens) {
    if (token >= 0) end_tokens_.push_back(token);
  }
  SortAndDropRepeats(end_tokens_);
}

std::shared_ptr<const GrammarVocabulary> OutputConstrainer::MakeVocabulary()
    const {
  if (end_tokens_.empty()) return nullptr;
  const TokenTexts& texts = tokenizer_.texts();
  auto vocabulary = std::make_shared<GrammarVocabulary>();
  vocabulary->end_tokens = end_tokens_;
  vocabulary->lengths.resize(texts.size());
  for (TokenId token = 0; token < texts.size(); ++token) {
    const std::string_view bytes = TextOf(token);
    vocabulary->bytes += bytes;
    vocabulary->lengths[token] = bytes.size();
  }
  return vocabulary;
}

std::string_view OutputConstrainer::TextOf(TokenId token) const {
  const TokenTexts& texts = tokenizer_.texts();
  const bool skipped = texts.IsSkipped(token, /*skip_special=*/true) &&
                       !Contains(marker_tokens_, token);
  if (skipped || std::ranges::binary_search(end_tokens_, token)) return {};
  return texts.Bytes(token, /*is_first=*/false);
}

absl::StatusOr<std::optional<ConstraintDraft>> OutputConstrainer::Constrain(
    const GenerationRequest& request, EncodedPrompt& prompt, int32_t vocab_size,
    SamplingParams& sampling) const {
  const SamplingOptions& options = request.sampling;
  ConstraintDraft draft;
  Constraint& constraint = draft.constraint;
  QUIRE_ASSIGN_OR_RETURN(
      constraint.allowed_tokens,
      ResolveAllowedTokens(options.allowed_token_ids, vocab_size));
  QUIRE_ASSIGN_OR_RETURN(constraint.thinking_budget,
                         ResolveBudget(options.thinking_budget, prompt.format));
  OutputFormat& format = prompt.format;
  format.shaped = request.shape != nullptr;
  format.budgeted = constraint.thinking_budget.has_value();
  if (end_tokens_.empty()) {
    if (format.shaped) return NoEndToken(request.shape->field);
    if (format.tools && format.tools->required()) {
      return NoEndToken("tool_choice");
    }
  }
  if (!end_tokens_.empty() && (format.shaped || format.tools)) {
    QUIRE_RETURN_IF_ERROR(WriteOutputGrammar(
        format, prompt.tools, request.shape.get(), draft.grammar.emplace()));
    draft.field = format.shaped ? request.shape->field : "tools";
    if (format.tools) {
      // A call may hold these, so ReplyBuilder decides where they stop.
      std::erase_if(sampling.stop_tokens,
                    [this](TokenId token) { return !TextOf(token).empty(); });
    }
    QUIRE_RETURN_IF_ERROR(EndWithGrammar(options, vocab_size, sampling));
  } else if (constraint == Constraint()) {
    return std::nullopt;
  }
  return draft;
}

absl::StatusOr<std::optional<ThinkingBudget>> OutputConstrainer::ResolveBudget(
    std::optional<int32_t> max_tokens, const OutputFormat& format) const {
  constexpr std::string_view kField = "thinking_budget";
  if (!max_tokens) return std::nullopt;
  if (*max_tokens < 0) {
    return InvalidField(kField, "is {}; it must be 0 or more", *max_tokens);
  }
  if (format.syntax == nullptr) return InvalidField(kField, "needs a chat");
  if (format.start == OutputStart::kInAnswer) return std::nullopt;
  if (end_tokens_.empty()) return NoEndToken(kField);
  ThinkingBudget budget = {.end = std::string(format.reasoning.close),
                           .max_tokens = *max_tokens};
  if (format.start == OutputStart::kFresh) budget.start = format.reasoning.open;
  QUIRE_ASSIGN_OR_RETURN(budget.closing,
                         tokenizer_.Encode(ClosingOfReasoning(format),
                                           /*add_special_tokens=*/false));
  return budget;
}

// Where a grammar allows nothing more, the choice must end, whatever was asked.
absl::Status OutputConstrainer::EndWithGrammar(const SamplingOptions& options,
                                               int32_t vocab_size,
                                               SamplingParams& sampling) const {
  if (options.ignore_eos) {
    sampling.min_tokens = std::numeric_limits<int32_t>::max();
  }
  for (const TokenId token : end_tokens_) {
    if (token < vocab_size) sampling.stop_tokens.push_back(token);
  }
  SortAndDropRepeats(sampling.stop_tokens);
  return CheckCount("stop_token_ids", sampling.stop_tokens.size(),
                    kMaxStopTokens);
}

}  // namespace quire::scheduler
