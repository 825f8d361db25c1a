#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_TEXTS_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_TEXTS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/step/ids.h"
#include "scheduler/text/tokenizer/decoder.h"

namespace quire::scheduler {

// Every token's decoded bytes, worked out once. Thread-safe once filled.
class TokenTexts {
 public:
  absl::Status Set(TokenId token, const std::string& spelling, bool special,
                   const Decoder& decoder);

  // Whether decoding skips `token`. An id without a spelling is always skipped:
  // a model's vocabulary may be larger than its tokenizer's.
  bool IsSkipped(TokenId token, bool skip_special) const {
    if (static_cast<size_t>(token) >= entries_.size()) return true;
    const Entry& entry = entries_[token];
    return !entry.known || (skip_special && entry.special);
  }

  // `token` must not be skipped. The bytes need not be whole characters.
  std::string_view Bytes(TokenId token, bool is_first) const {
    const Slice slice =
        is_first ? entries_[token].first : entries_[token].later;
    return {bytes_.data() + slice.offset, slice.size};
  }

  // One more than the highest id.
  TokenId size() const { return static_cast<TokenId>(entries_.size()); }

 private:
  struct Slice {
    uint32_t offset = 0;
    uint32_t size = 0;
  };

  struct Entry {
    Slice first;  // As the first token of a text.
    Slice later;
    bool known = false;
    bool special = false;
  };

  Slice Store(std::string_view bytes);

  std::vector<Entry> entries_;
  std::string bytes_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_TOKEN_TEXTS_H_
