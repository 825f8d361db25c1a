// Vocabularies and grammars that are small enough to reason about.

#ifndef QUIRE_TESTS_COMMON_GRAMMAR_SMALL_GRAMMARS_H_
#define QUIRE_TESTS_COMMON_GRAMMAR_SMALL_GRAMMARS_H_

#include <string>
#include <utility>
#include <vector>

#include "common/step/constraint.h"
#include "nlohmann/json.hpp"

namespace quire::grammar {

inline GrammarVocabulary TokensOf(const std::vector<std::string>& texts,
                                  std::vector<TokenId> end_tokens) {
  GrammarVocabulary tokens = {.end_tokens = std::move(end_tokens)};
  for (const std::string& text : texts) {
    tokens.bytes += text;
    tokens.lengths.push_back(text.size());
  }
  return tokens;
}

// Token b is byte b, and token 256 ends a sequence.
inline constexpr int kByteVocabSize = 257;
inline GrammarVocabulary ByteTokens() {
  std::vector<std::string> texts(256);
  for (int byte = 0; byte < 256; ++byte) texts[byte] = static_cast<char>(byte);
  return TokensOf(texts, {256});
}

inline std::string Lark(const std::string& source) {
  return R"({"grammars":[{"lark_grammar":)" + nlohmann::json(source).dump() +
         "}]}";
}

}  // namespace quire::grammar

#endif  // QUIRE_TESTS_COMMON_GRAMMAR_SMALL_GRAMMARS_H_
