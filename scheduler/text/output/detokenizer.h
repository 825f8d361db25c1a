#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_DETOKENIZER_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_DETOKENIZER_H_

#include <span>
#include <string>

#include "common/step/ids.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

// Turns one sequence's tokens into well-formed UTF-8 as they come, holding back
// only an unfinished character. Ill-formed bytes become U+FFFD. The tokenizer
// must outlive it. Not thread-safe.
class Detokenizer {
 public:
  // The output continues the text of `prompt`, but does not include it.
  Detokenizer(const Tokenizer& tokenizer, bool skip_special_tokens,
              std::span<const TokenId> prompt = {});

  // Gives the next token all its bytes, even if it starts the text.
  void KeepLeadingSpace() {
    is_first_ = false;
    strip_.count = 0;
  }

  // Appends to `text` the characters that `token` completes.
  void Add(TokenId token, std::string& text);

  // Ends the text. An unfinished character becomes U+FFFD.
  void Flush(std::string& text);

 private:
  const TokenTexts* texts_;
  bool skip_special_tokens_;
  bool is_first_ = true;
  LeadingStrip strip_;  // What remains to be stripped.
  std::string unfinished_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_DETOKENIZER_H_
