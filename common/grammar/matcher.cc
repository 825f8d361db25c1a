#include "common/grammar/matcher.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "common/grammar/llguidance.h"
#include "common/grammar/watchdog.h"
#include "common/status.h"

namespace quire::grammar {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::nanoseconds;

// llguidance's defaults, but for those that have comments.
constexpr LlgParserLimits kLimits = {
    .max_items_in_row = 2000,
    .initial_lexer_fuel = 1'000'000,
    // A password's pattern with a limit on its length needs over a million.
    .step_lexer_fuel = 4'000'000,
    .step_max_items = 50'000,
    .max_lexer_states = 50'000,  // About a kilobyte each. Then we rebuild.
    .max_grammar_size = 500'000,
    .precompute_large_lexemes = true,
    .verbose_errors = false};  // They would quote the output.

// What a token earns. This is far above real use, so that the host's pace does
// not decide: a pattern with a limit on its length takes a tenth of it.
constexpr milliseconds kTimePerToken{20};
// What can be saved. A rebuild needs more as the output grows.
constexpr milliseconds kMostSavedTime{200};
constexpr microseconds kMostSavedTimePerToken{50};

// Few states may still be large. Only time shows that, since memory grows no
// faster than it can be written. Quick calls are not counted.
constexpr milliseconds kTimeBetweenRebuilds{250};
constexpr microseconds kQuickCall{500};

constexpr std::string_view kNoToken = "no token can continue the grammar";
constexpr std::string_view kTooSlow =
    "the grammar takes too long to match; it may be ambiguous";
constexpr std::string_view kTooIntricate =
    "a regular expression of the grammar is too complex to match";
constexpr std::string_view kTooManyStates =
    "a regular expression of the grammar has too many states";

// By how they start, those of llguidance's errors that mean nothing to a user.
constexpr std::pair<std::string_view, std::string_view> kRewordings[] = {
    {"NoExtensionBias", kNoToken},
    {"lexer error: too many expressions", kTooIntricate},
    {"lexer precomputation failed", kTooIntricate},
    {"lexer error: too many states", kTooManyStates},
    {"panic: missing special token", "a grammar cannot name special tokens"}};

absl::Status ErrorOf(LlgMatcher* matcher) {
  const char* error = llg_matcher_get_error(matcher);
  std::string_view message = error != nullptr ? error : "llguidance failed";
  for (const std::string_view trailer : {"\n<backtrace>", "\n<non-verbose/>"}) {
    message = message.substr(0, message.find(trailer));
  }
  for (const auto& [start, plain] : kRewordings) {
    if (message.starts_with(start)) return InvalidArgument("{}", plain);
  }
  return InvalidArgument("{}", message);
}

bool Has(std::span<const uint32_t> mask, TokenId token) {
  const auto word = static_cast<size_t>(token) / 32;
  return word < mask.size() && (mask[word] >> (token % 32) & 1) != 0;
}

}  // namespace

void Matcher::Free::operator()(LlgMatcher* matcher) const {
  llg_free_matcher(matcher);
}

void Matcher::Free::operator()(LlgCancellationHandle* handle) const {
  llg_free_cancellation_handle(handle);
}

Matcher::Matcher(Vocabulary vocabulary)
    : vocabulary_(std::move(vocabulary)),
      saved_time_(kMostSavedTime),
      time_until_rebuild_(kTimeBetweenRebuilds) {}

absl::StatusOr<Matcher> Matcher::Compile(const Vocabulary& vocabulary,
                                         const std::string& grammar) {
  if (grammar.find('\0') != std::string::npos) {
    return InvalidArgument("the grammar has a NUL byte");
  }
  const LlgConstraintInit init = {
      .tokenizer = vocabulary.index_->tokenizer.get(), .limits = kLimits};
  Matcher first(vocabulary);
  first.Adopt(llg_new_matcher(&init, "llguidance", grammar.c_str()));
  // This finds a grammar that cannot start, and clones inherit the work.
  std::vector<uint32_t> mask(vocabulary.mask_words());
  QUIRE_RETURN_IF_ERROR(first.FillMask(mask));
  Matcher compiled(vocabulary);
  compiled.start_ = std::move(first.matcher_);
  return compiled;
}

Matcher Matcher::Clone() const {
  Matcher clone(vocabulary_);
  clone.start_ = start_;
  clone.Adopt(llg_clone_matcher(matcher_ ? matcher_.get() : start_.get()));
  clone.tokens_ = tokens_;
  clone.saved_time_ = saved_time_;
  clone.time_until_rebuild_ = time_until_rebuild_;
  clone.ended_ = ended_;
  clone.status_ = status_;
  return clone;
}

absl::Status Matcher::Consume(TokenId token) {
  QUIRE_RETURN_IF_ERROR(status_);
  const Vocabulary::Index& index = *vocabulary_.index_;
  if (ended_ || !Has(index.text_tokens, token)) {
    ended_ = IsAccepting() && std::count(index.end_tokens.begin(),
                                         index.end_tokens.end(), token) > 0;
    if (!ended_) {
      status_ = InvalidArgument("the grammar forbids token {}", token);
    }
    return status_;
  }
  saved_time_ = std::min(saved_time_ + kTimePerToken, MostSavedTime());
  tokens_.push_back(token);
  return Call([&] {
    return llg_matcher_consume_tokens(matcher_.get(), &tokens_.back(), 1);
  });
}

absl::Status Matcher::FillMask(std::span<uint32_t> mask) {
  QUIRE_RETURN_IF_ERROR(status_);
  const Vocabulary::Index& index = *vocabulary_.index_;
  QUIRE_CHECK(mask.size() == index.text_tokens.size());
  uint32_t any = 0;
  if (ended_) {
    std::fill(mask.begin(), mask.end(), 0);
  } else {
    const auto compute = [&] {
      return llg_matcher_compute_mask_into(matcher_.get(), mask.data(),
                                           mask.size_bytes());
    };
    if (time_until_rebuild_ < nanoseconds(0)) QUIRE_RETURN_IF_ERROR(Rebuild());
    if (MessageOf(Call(compute)) == kTooManyStates && start_) {
      QUIRE_RETURN_IF_ERROR(Rebuild());
      Call(compute).IgnoreError();
    }
    QUIRE_RETURN_IF_ERROR(status_);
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
  if (!matcher_) Adopt(llg_clone_matcher(start_.get()));
  // The last mask or token has worked this out already.
  return status_.ok() && llg_matcher_is_accepting(matcher_.get());
}

void Matcher::Adopt(LlgMatcher* matcher) {
  matcher_.reset(matcher);
  cancellation_.reset(llg_matcher_get_cancellation_handle(matcher));
}

absl::Status Matcher::Call(absl::FunctionRef<int32_t()> function) {
  if (!matcher_) Adopt(llg_clone_matcher(start_.get()));
  const nanoseconds before = ThreadCpuTime();
  bool failed = false;
  {
    const Watchdog::Watch watch(*vocabulary_.index_->watchdog,
                                cancellation_.get(), before + saved_time_);
    failed = function() != 0;
  }
  const nanoseconds spent = ThreadCpuTime() - before;
  saved_time_ -= spent;
  time_until_rebuild_ -= std::max(nanoseconds(0), spent - kQuickCall);
  if (saved_time_ < nanoseconds(0)) {
    status_ = InvalidArgument("{}", kTooSlow);
  } else {
    status_ = failed ? ErrorOf(matcher_.get()) : absl::OkStatus();
  }
  return status_;
}

absl::Status Matcher::Rebuild() {
  Adopt(llg_clone_matcher(start_.get()));
  const nanoseconds before = saved_time_;
  Call([&] {
    return llg_matcher_consume_tokens(matcher_.get(), tokens_.data(),
                                      tokens_.size());
  }).IgnoreError();
  // So rebuilding never takes more than a fifth of the time.
  time_until_rebuild_ = kTimeBetweenRebuilds + 4 * (before - saved_time_);
  return status_;
}

nanoseconds Matcher::MostSavedTime() const {
  return kMostSavedTime +
         kMostSavedTimePerToken * static_cast<int64_t>(tokens_.size());
}

}  // namespace quire::grammar
