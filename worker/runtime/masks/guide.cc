#include "worker/runtime/masks/guide.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "kernels/sample_params.h"

namespace quire::worker {
namespace {

void Allow(std::span<const TokenId> tokens, std::vector<uint32_t>& mask) {
  for (const TokenId token : tokens) {
    mask[token / kernels::kMaskWordBits] |= kernels::MaskBit(token);
  }
}

absl::Status CheckTokens(std::span<const TokenId> tokens, int32_t vocab_size) {
  for (const TokenId token : tokens) {
    if (token >= 0 && token < vocab_size) continue;
    return InvalidArgument("a constraint has token {}, outside 0 to {}", token,
                           vocab_size - 1);
  }
  return absl::OkStatus();
}

absl::Status GrammarError(const absl::Status& error, size_t num_tokens) {
  if (error.ok()) return error;
  return WithContext(
      error, fmt::format("the output's grammar cannot be followed after {} "
                         "token{}",
                         num_tokens, num_tokens == 1 ? "" : "s"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Rules>> Rules::Create(
    std::shared_ptr<const Constraint> constraint,
    std::shared_ptr<Grammars> grammars, int32_t vocab_size) {
  const std::vector<TokenId>& listed = constraint->allowed_tokens;
  QUIRE_RETURN_IF_ERROR(CheckTokens(listed, vocab_size));
  if (const auto& budget = constraint->thinking_budget) {
    QUIRE_RETURN_IF_ERROR(CheckTokens(budget->closing, vocab_size));
  }
  std::vector<uint32_t> allowed(kernels::MaskWords(vocab_size),
                                listed.empty() ? UINT32_MAX : 0);
  Allow(listed, allowed);
  return std::make_shared<const Rules>(
      Rules{std::move(constraint), std::move(grammars), std::move(allowed)});
}

Guide::Guide(std::shared_ptr<const Rules> rules,
             std::span<const TokenId> stop_tokens,
             std::span<const TokenId> output)
    : rules_(std::move(rules)),
      output_(output.begin(), output.end()),
      mask_(rules_->allowed.size()) {
  const auto& budget = rules_->constraint->thinking_budget;
  if (!budget && !rules_->has_grammar()) return;
  if (rules_->grammars == nullptr) {
    status_ = Internal("rank 0 has no vocabulary for grammars");
    return;
  }
  if (budget) thinking_.emplace(&*budget);
  for (const TokenId token : stop_tokens) {
    if (rules_->grammars->TextOf(token).empty()) silent_stops_.push_back(token);
  }
}

void Guide::FindMatcher() {
  if (lacks_matcher()) matcher_ = rules_->grammars->Find(*rules_->constraint);
}

void Guide::CompileMatcher() {
  if (!lacks_matcher()) return;
  auto matcher = rules_->grammars->Compile(*rules_->constraint);
  status_ = GrammarError(matcher.status(), 0);
  if (matcher.ok()) matcher_ = *std::move(matcher);
}

void Guide::Append(TokenId token) {
  output_.push_back(token);
  up_to_date_ = false;
}

void Guide::Update() {
  if (up_to_date()) return;
  QUIRE_CHECK(!lacks_matcher());
  for (; status_.ok() && consumed_ < output_.size(); ++consumed_) {
    status_ = GrammarError(Consume(output_[consumed_]), consumed_);
  }
  if (status_.ok()) status_ = FillMask();
  up_to_date_ = true;
}

absl::Status Guide::Consume(TokenId token) {
  if (thinking_) thinking_->Consume(token, rules_->grammars->TextOf(token));
  // The sequence has ended, though a step is still in flight for it.
  const bool stops = std::ranges::count(silent_stops_, token) > 0;
  return matcher_ && !stops ? matcher_->Consume(token) : absl::OkStatus();
}

absl::Status Guide::FillMask() {
  if (matcher_) {
    QUIRE_RETURN_IF_ERROR(FillGrammarMask());
  } else {
    mask_ = rules_->allowed;
  }
  const std::optional<TokenId> due =
      thinking_ ? thinking_->Due() : std::nullopt;
  if (due && kernels::MaskAllows(mask_.data(), *due)) {
    std::ranges::fill(mask_, 0);
    Allow({&*due, 1}, mask_);
  }
  return absl::OkStatus();
}

absl::Status Guide::FillGrammarMask() {
  QUIRE_RETURN_IF_ERROR(GrammarError(matcher_->FillMask(mask_), consumed_));
  if (matcher_->IsAccepting()) Allow(silent_stops_, mask_);
  if (rules_->constraint->allowed_tokens.empty()) return absl::OkStatus();
  uint32_t any = 0;
  for (size_t i = 0; i < mask_.size(); ++i) {
    mask_[i] &= rules_->allowed[i];
    any |= mask_[i];
  }
  if (any != 0) return absl::OkStatus();
  return GrammarError(
      InvalidArgument("it allows none of the tokens in allowed_token_ids"),
      consumed_);
}

}  // namespace quire::worker
