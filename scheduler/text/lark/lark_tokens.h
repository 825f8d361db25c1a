// Reads as much of llguidance's Lark as is needed to vet a grammar.

#ifndef QUIRE_SCHEDULER_TEXT_LARK_LARK_TOKENS_H_
#define QUIRE_SCHEDULER_TEXT_LARK_LARK_TOKENS_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "scheduler/text/lark/effort.h"

namespace quire::scheduler::lark {

struct Token {
  enum class Kind {
    kName,
    kNumber,
    kText,       // A string or a regex, with its flags.
    kDirective,  // Such as "%ignore".
    kJson,       // The object after a directive that takes one.
    kNewline,
    kSymbol,  // "::", or any other one character.
  };

  Kind kind = Kind::kSymbol;
  std::string_view text;
};

// Leaves out spaces and comments. What is malformed comes out as symbols.
std::vector<Token> Tokenize(std::string_view lark, Effort& effort);

// Whether `start` has a finite derivation, if every terminal matches something.
bool CanFinish(const std::vector<Token>& tokens, Effort& effort);

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_LARK_LARK_TOKENS_H_
