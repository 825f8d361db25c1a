// What narrows the tokens that a sequence may draw. Rank 0 turns it into a mask
// for each draw, so no mask is ever sent.

#ifndef QUIRE_COMMON_STEP_CONSTRAINT_H_
#define QUIRE_COMMON_STEP_CONSTRAINT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/step/ids.h"

namespace quire {

// Ends a model's reasoning for it, once that has gone on for long enough.
struct ThinkingBudget {
  // The text with which an output opens its reasoning, after any white space.
  // Empty if the prompt has opened it.
  std::string start;
  std::string end;  // The text that closes it.
  // The reasoning's tokens after `start`. A character is never cut in two.
  int32_t max_tokens = 0;
  std::vector<TokenId> closing;  // The tokens to force. Their text has `end`.

  bool operator==(const ThinkingBudget&) const = default;
};

// A token must pass every part that is set. The scheduler has checked them all.
struct Constraint {
  // llguidance's list of grammars, as JSON, or empty. It covers the whole
  // output, reasoning included, and is followed by an end-of-sequence token.
  std::string grammar;
  // Equal only for equal grammars of one tenant, so that the time to compile
  // tells a tenant nothing about another.
  std::string grammar_key;
  std::vector<TokenId> allowed_tokens;  // Sorted. Empty allows all.
  std::optional<ThinkingBudget> thinking_budget;

  bool operator==(const Constraint&) const = default;
};

// The model's tokens as a grammar sees them. Grammars match the very text that
// the reply is made of.
struct GrammarVocabulary {
  // The bytes of each token, joined. A token that adds no text to a reply has
  // no bytes, and no grammar allows it. Nor does one allow an id past the end.
  std::string bytes;
  std::vector<uint32_t> lengths;
  // Allowed exactly where the text is complete. Never empty.
  std::vector<TokenId> end_tokens;

  bool operator==(const GrammarVocabulary&) const = default;
};

}  // namespace quire

#endif  // QUIRE_COMMON_STEP_CONSTRAINT_H_
