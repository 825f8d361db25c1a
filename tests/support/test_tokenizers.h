// Tokenizers for tests of the text and the API.

#ifndef QUIRE_TESTS_SUPPORT_TEST_TOKENIZERS_H_
#define QUIRE_TESTS_SUPPORT_TEST_TOKENIZERS_H_

#include <memory>
#include <string>
#include <string_view>

#include "common/json/reader.h"
#include "common/status.h"
#include "fmt/core.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

inline absl::StatusOr<std::unique_ptr<const Tokenizer>> ParseTokenizer(
    std::string_view text) {
  QUIRE_ASSIGN_OR_RETURN(const JsonReader json,
                         JsonReader::Parse(text, "tokenizer.json"));
  return Tokenizer::FromJson(json);
}

// The tokens of ByteTokenizer that follow the 256 bytes.
enum NamedToken : TokenId {
  kBos = 256,
  kEos,
  kSpace,
  kGood,
  kMorning,
  kAE,
  kDB,
  kNumTokens
};

// In the style of Llama 2, with byte b as token b and no merges.
inline std::unique_ptr<const Tokenizer> ByteTokenizer() {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) {
    bytes += fmt::format(R"("<0x{0:02X}>": {0},)", byte);
  }
  return ParseTokenizer(R"({"model": {"byte_fallback": true, "vocab": {)" +
                        bytes + R"("<s>": 256, "</s>": 257, "▁": 258,
      "▁Good": 259, "▁morning": 260, "a▁E": 261, "D▁b": 262}, "merges": []},
    "added_tokens": [{"content": "<s>", "special": true},
                     {"content": "</s>", "special": true}],
    "post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"<s>": {"ids": [256]}}},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
      {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})")
      .value();
}

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SUPPORT_TEST_TOKENIZERS_H_
