#include "scheduler/text/tokenizer/token_texts.h"

#include "common/status.h"

namespace quire::scheduler {

absl::Status TokenTexts::Set(TokenId token, const std::string& spelling,
                             bool special, const Decoder& decoder) {
  QUIRE_ASSIGN_OR_RETURN(const std::string first,
                         decoder.Decode(spelling, /*is_first=*/true));
  QUIRE_ASSIGN_OR_RETURN(const std::string later,
                         decoder.Decode(spelling, /*is_first=*/false));
  if (token >= size()) entries_.resize(token + 1);
  const Slice stored = Store(later);
  entries_[token] = {.first = first == later ? stored : Store(first),
                     .later = stored,
                     .known = true,
                     .special = special};
  return absl::OkStatus();
}

TokenTexts::Slice TokenTexts::Store(std::string_view bytes) {
  const Slice slice = {static_cast<uint32_t>(bytes_.size()),
                       static_cast<uint32_t>(bytes.size())};
  bytes_ += bytes;
  return slice;
}

}  // namespace quire::scheduler
