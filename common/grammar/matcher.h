#ifndef QUIRE_COMMON_GRAMMAR_MATCHER_H_
#define QUIRE_COMMON_GRAMMAR_MATCHER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/grammar/vocabulary.h"
#include "common/step/ids.h"

struct LlgMatcher;

namespace quire::grammar {

// Follows one output through a grammar. After an error every call fails.
// Threads may clone one matcher at once, but may not share it otherwise.
class Matcher {
 public:
  // `grammar` is llguidance's list of grammars, as JSON. An error is
  // InvalidArgument, with llguidance's own words. A client's grammar must have
  // passed a Checker, since only that bounds the time, memory and stack.
  static absl::StatusOr<Matcher> Compile(const Vocabulary& vocabulary,
                                         const std::string& grammar);

  // The two share nothing that changes, so neither affects the other's results.
  Matcher Clone() const;

  // Fails for a token that the mask would not have. After an end token, only
  // end tokens are allowed.
  absl::Status Consume(TokenId token);

  // Writes the tokens that may come next, in any tokenization of valid text.
  // `mask` has Vocabulary::mask_words(). Fails if there are none, or if finding
  // them is too much work.
  absl::Status FillMask(std::span<uint32_t> mask);

  // Whether the text so far is complete.
  bool IsAccepting();

 private:
  struct Free {
    void operator()(LlgMatcher* matcher) const;
  };

  Matcher(Vocabulary vocabulary, LlgMatcher* matcher);

  // Keeps llguidance's error, and returns it.
  absl::Status NoteError();

  Vocabulary vocabulary_;
  std::unique_ptr<LlgMatcher, Free> matcher_;
  bool ended_ = false;
  absl::Status status_;
};

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_MATCHER_H_
