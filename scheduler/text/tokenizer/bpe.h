#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_BPE_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_BPE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/step/ids.h"
#include "scheduler/text/tokenizer/token_set.h"

namespace quire::scheduler {

inline constexpr TokenId kNoToken = -1;

// The "model" of a tokenizer.json: byte-pair encoding. Thread-safe.
class Bpe {
 public:
  // Memory that Encode reuses from word to word.
  class Scratch {
    friend class Bpe;

    // A link in the word's chain of tokens.
    struct Symbol {
      TokenId token;
      int32_t previous;
      int32_t next;
      int32_t rank;  // Of its merge with the next one, or negative.
    };

    std::vector<Symbol> symbols_;
    std::vector<uint64_t> heap_;  // Candidate merges: rank, then position.
  };

  // `options` has such fields as "byte_fallback", and may be `json` itself.
  static absl::StatusOr<Bpe> FromJson(const JsonReader& json,
                                      const JsonReader& options);

  Bpe(Bpe&&) = default;
  Bpe& operator=(Bpe&&) = default;

  // Appends the tokens of a well-formed `word`, in O(n log n) time. It takes
  // one of `avoided` only for a character that has no other spelling.
  void Encode(std::string_view word, const TokenSet& avoided, Scratch& scratch,
              std::vector<TokenId>& tokens) const;

  // kNoToken if the vocabulary lacks it.
  TokenId Find(std::string_view spelling) const;

  // By id. Empty for an id that the vocabulary skips.
  const std::vector<std::string>& spellings() const { return spellings_; }

 private:
  Bpe() = default;

  absl::Status ReadOptions(const JsonReader& json);
  absl::Status ReadVocabulary(const JsonReader& json);
  absl::Status ReadMerges(const JsonReader& json);

  bool HasFallbackFor(std::string_view bytes) const;
  void SplitIntoCharacters(std::string_view word, const TokenSet& avoided,
                           Scratch& scratch) const;
  void OfferMerge(int32_t position, Scratch& scratch) const;

  std::vector<std::string> spellings_;
  absl::flat_hash_map<std::string_view, TokenId> ids_;  // Into `spellings_`.
  // The ids of single characters, by code point, to save hashing the commonest.
  std::array<TokenId, 512> low_characters_{};
  std::array<TokenId, 256> fallback_{};  // By byte.
  absl::flat_hash_map<std::pair<TokenId, TokenId>, int32_t> ranks_;
  std::vector<TokenId> merged_;  // By rank.
  TokenId unknown_ = kNoToken;
  bool fuse_unknown_ = false;
  bool ignore_merges_ = false;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_BPE_H_
