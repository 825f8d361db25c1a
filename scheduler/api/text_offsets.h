// Where tokens are in the text of a reply. An offset counts the characters
// (code points) that begin before a token, so a token with no text, such as a
// special one that is skipped, has the offset of what follows it.

#ifndef QUIRE_SCHEDULER_API_TEXT_OFFSETS_H_
#define QUIRE_SCHEDULER_API_TEXT_OFFSETS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "common/step/ids.h"
#include "scheduler/text/output/detokenizer.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

// Counts the code points in well-formed UTF-8.
int32_t CountCharacters(std::string_view text);

// Follows one choice's output as it is decoded and then cut at a stop string.
// An offset is given out only when the text has reached it, since until then a
// stop string may end the text sooner.
class OutputOffsets {
 public:
  // Must be called before `detokenizer` is given the token.
  void StartToken(const Detokenizer& detokenizer);
  // Must be called with all the text that the detokenizer writes.
  void AddDecoded(std::string_view text) { decoded_ += CountCharacters(text); }

  // Notes that `text` is in the reply, and appends the offsets that are now
  // certain. A token whose text was cut off gets the offset of the text's end.
  void Release(std::string_view text, bool is_end,
               std::vector<int32_t>& offsets);

 private:
  int32_t decoded_ = 0;
  int32_t released_ = 0;
  std::vector<int32_t> held_;
};

// A bound on the memory that is taken to find the offsets of `tokens`.
size_t OffsetsMemoryBytes(const Tokenizer& tokenizer,
                          std::span<const TokenId> tokens);

// The offsets of `tokens` in their decoded text, special ones included.
std::vector<int32_t> OffsetsInDecoded(const Tokenizer& tokenizer,
                                      std::span<const TokenId> tokens);

// The offsets of `tokens` in the `text` that they were encoded from. The tokens
// need not decode to that text: a tokenizer may add tokens and spaces, swallow
// white space, and normalise characters.
std::vector<int32_t> OffsetsInSource(const Tokenizer& tokenizer,
                                     std::span<const TokenId> tokens,
                                     std::string_view text,
                                     bool add_special_tokens);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_TEXT_OFFSETS_H_
