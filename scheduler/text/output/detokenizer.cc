#include "scheduler/text/output/detokenizer.h"

#include <string_view>
#include <utility>

#include "common/utf8.h"

namespace quire::scheduler {

Detokenizer::Detokenizer(const Tokenizer& tokenizer, bool skip_special_tokens,
                         std::span<const TokenId> prompt)
    : texts_(&tokenizer.texts()),
      skip_special_tokens_(skip_special_tokens),
      strip_(tokenizer.leading_strip()) {
  // All that matters of the prompt is whether the text has begun.
  std::string ignored;
  for (const TokenId token : prompt) {
    if (!is_first_ && strip_.count == 0) break;
    Add(token, ignored);
  }
  unfinished_.clear();
}

void Detokenizer::Add(TokenId token, std::string& text) {
  if (texts_->IsSkipped(token, skip_special_tokens_)) return;
  std::string_view bytes =
      texts_->Bytes(token, std::exchange(is_first_, false));
  for (; strip_.count > 0 && bytes.starts_with(strip_.character);
       --strip_.count) {
    bytes.remove_prefix(1);
  }
  if (!bytes.empty()) strip_.count = 0;
  unfinished_ += bytes;
  MoveCharacters(unfinished_, /*more_to_come=*/true, text);
}

void Detokenizer::Flush(std::string& text) {
  MoveCharacters(unfinished_, /*more_to_come=*/false, text);
}

}  // namespace quire::scheduler
