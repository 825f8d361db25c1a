#include "worker/runtime/masks/thinking_watch.h"

#include <algorithm>

#include "common/text.h"
#include "common/utf8.h"

namespace quire::worker {

ThinkingWatch::ThinkingWatch(const ThinkingBudget* budget)
    : budget_(budget),
      phase_(budget->start.empty() ? Phase::kThinking : Phase::kOpening) {}

void ThinkingWatch::Consume(TokenId token, std::string_view text) {
  closed_ = token == Due() ? closed_ + 1 : 0;
  if (closed_ == budget_->closing.size()) phase_ = Phase::kAnswering;
  if (phase_ == Phase::kOpening) {
    text = Open(text);
  } else {
    ++spent_;
  }
  if (phase_ == Phase::kThinking) Think(text);
}

std::optional<TokenId> ThinkingWatch::Due() const {
  // A closing that has begun goes on past `end`, to its last token.
  const bool due =
      closed_ > 0 ||
      (phase_ == Phase::kThinking && spent_ >= budget_->max_tokens &&
       unfinished_character_.empty() && !MayBeClosingByItself());
  if (!due || closed_ == budget_->closing.size()) return std::nullopt;
  return budget_->closing[closed_];
}

// A forced closing would leave the first part of the model's own in the
// reasoning. The wait is bounded, since that part could repeat for ever.
bool ThinkingWatch::MayBeClosingByItself() const {
  const std::string& end = budget_->end;
  if (spent_ - budget_->max_tokens >= std::ssize(end)) return false;
  for (std::string_view rest = tail_; !rest.empty(); rest.remove_prefix(1)) {
    if (end.starts_with(rest)) return true;
  }
  return false;
}

std::string_view ThinkingWatch::Open(std::string_view text) {
  const std::string& start = budget_->start;
  for (; !text.empty() && phase_ == Phase::kOpening; text.remove_prefix(1)) {
    if (text.front() == start[opened_]) {
      if (++opened_ == start.size()) phase_ = Phase::kThinking;
    } else if (opened_ > 0 || !Trimmed(text.substr(0, 1)).empty()) {
      phase_ = Phase::kAnswering;
    }
  }
  return text;
}

void ThinkingWatch::Think(std::string_view text) {
  tail_ += text;
  if (tail_.find(budget_->end) != std::string::npos) phase_ = Phase::kAnswering;
  tail_.erase(0, tail_.size() - std::min(tail_.size(), budget_->end.size()));

  unfinished_character_ += text;
  std::string finished;
  MoveCharacters(unfinished_character_, /*more_to_come=*/true, finished);
}

}  // namespace quire::worker
