#ifndef QUIRE_COMMON_GRAMMAR_MATCHER_H_
#define QUIRE_COMMON_GRAMMAR_MATCHER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/grammar/vocabulary.h"
#include "common/step/ids.h"

struct LlgCancellationHandle;
struct LlgMatcher;

namespace quire::grammar {

// Follows one output through a grammar, in bounded time and memory. Errors are
// InvalidArgument, and after one every call fails. Threads may clone one
// matcher at once, but may not share it otherwise.
//
// Each token earns the matcher some CPU time, more than a walk over the whole
// vocabulary needs, and it can save up a fifth of a second. One that runs out
// fails.
class Matcher {
 public:
  // `grammar` is llguidance's list of grammars, as JSON. A client's grammar
  // must have passed a Checker, since only that bounds what compiling takes.
  static absl::StatusOr<Matcher> Compile(const Vocabulary& vocabulary,
                                         const std::string& grammar);

  // The two share nothing that changes, so neither affects the other's results.
  Matcher Clone() const;

  // Fails for a token that the mask would not have. After an end token, only
  // end tokens are allowed.
  absl::Status Consume(TokenId token);

  // Writes the tokens that may come next, in any tokenization of valid text.
  // `mask` has Vocabulary::mask_words(). Fails if there are none.
  absl::Status FillMask(std::span<uint32_t> mask);

  // Whether the text so far is complete.
  bool IsAccepting();

 private:
  struct Free {
    void operator()(LlgMatcher* matcher) const;
    void operator()(LlgCancellationHandle* handle) const;
  };

  explicit Matcher(Vocabulary vocabulary);

  // Takes `matcher` as the one that follows the output.
  void Adopt(LlgMatcher* matcher);

  // Runs a function of llguidance on the matcher's time, and keeps any error.
  absl::Status Call(absl::FunctionRef<int32_t()> function);

  // Replays the output on a copy of `start_`. That frees the lexer states which
  // masks have explored, and which llguidance would keep for good.
  absl::Status Rebuild();

  std::chrono::nanoseconds MostSavedTime() const;

  Vocabulary vocabulary_;
  std::shared_ptr<const LlgMatcher> start_;
  std::unique_ptr<LlgMatcher, Free> matcher_;  // Null until it is needed.
  std::unique_ptr<LlgCancellationHandle, Free> cancellation_;
  std::vector<uint32_t> tokens_;  // The output, without end tokens.
  std::chrono::nanoseconds saved_time_;
  std::chrono::nanoseconds time_until_rebuild_;
  bool ended_ = false;
  absl::Status status_;
};

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_MATCHER_H_
