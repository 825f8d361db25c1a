#ifndef QUIRE_COMMON_GRAMMAR_VOCABULARY_H_
#define QUIRE_COMMON_GRAMMAR_VOCABULARY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/step/constraint.h"
#include "common/step/ids.h"

struct LlgTokenizer;

namespace quire::grammar {

class Watchdog;

// A model's tokens, indexed for matching. Immutable, and cheap to copy.
class Vocabulary {
 public:
  // `vocab_size` is the number of the model's logits, which may be more or
  // fewer than `tokens` has. The time taken grows with it, to some tenths of a
  // second. Fails too if llguidance is not the version that we were built for.
  static absl::StatusOr<Vocabulary> Create(const GrammarVocabulary& tokens,
                                           int32_t vocab_size);

  // The length of a mask. Token t is bit t % 32 of word t / 32.
  size_t mask_words() const { return index_->text_tokens.size(); }

 private:
  friend class Matcher;

  struct Index {
    std::shared_ptr<LlgTokenizer> tokenizer;
    std::vector<uint32_t> text_tokens;  // A mask of the tokens that have bytes.
    std::vector<TokenId> end_tokens;
    std::shared_ptr<Watchdog> watchdog;  // For all its matchers.
  };

  Vocabulary() = default;

  std::shared_ptr<const Index> index_;
};

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_VOCABULARY_H_
