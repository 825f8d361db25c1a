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
#include "common/work_meter.h"
#include "scheduler/text/tokenizer/token_buffer.h"
#include "scheduler/text/tokenizer/token_set.h"

namespace quire::scheduler {

inline constexpr TokenId kNoToken = -1;

// The "model" of a tokenizer.json: byte-pair encoding. Thread-safe.
class Bpe {
 public:
  // Memory that Encode reuses from word to word.
  class Scratch {
   public:
    explicit Scratch(WorkMeter& meter) : charge_(meter) {}

   private:
    friend class Bpe;

    // A node in the linked list of the word's tokens.
    struct Symbol {
      TokenId token;
      int32_t previous;
      int32_t next;
      int32_t rank;  // Of the merge with the next symbol, or -1 if none.
    };

    // Where the token that starts at `position` ends.
    size_t EndOf(size_t position) const { return symbols_[position].next; }

    MemoryCharge charge_;
    std::vector<TokenId> characters_;  // The tokens before any merge.
    std::vector<Symbol> symbols_;
    std::vector<uint64_t> heap_;  // Candidate merges, as rank << 32 | position.
  };

  // `options` has such fields as "byte_fallback", and may be `json` itself.
  static absl::StatusOr<Bpe> FromJson(const JsonReader& json,
                                      const JsonReader& options);

  Bpe(Bpe&&) = default;
  Bpe& operator=(Bpe&&) = default;

  // Appends the tokens of a well-formed `word`. A token of `avoided` is used
  // only for a character that has no other spelling.
  absl::Status Encode(std::string_view word, const TokenSet& avoided,
                      Scratch& scratch, TokenBuffer& tokens) const;

  // Whether the well-formed `characters` are all spelled with tokens. An
  // unknown character may be dropped, or share a token with any number of
  // others.
  bool Knows(std::string_view characters) const;
  // The most known characters that one token stands for.
  size_t longest_token() const { return longest_token_; }

  // Returns kNoToken if the vocabulary lacks `spelling`.
  TokenId Find(std::string_view spelling) const;

  // Indexed by id. An id that the vocabulary skips has an empty string.
  const std::vector<std::string>& spellings() const { return spellings_; }

 private:
  Bpe() = default;

  absl::Status ReadOptions(const JsonReader& json);
  absl::Status ReadVocabulary(const JsonReader& json);
  absl::Status ReadMerges(const JsonReader& json);

  // In characters. Each window of a long word ends with the next one's start.
  size_t overlap() const { return 512 + 2 * longest_token_; }
  size_t window() const { return 16 * overlap(); }

  bool HasFallbackFor(std::string_view bytes) const;
  absl::StatusOr<bool> EncodeInWindows(std::string_view word,
                                       const TokenSet& avoided,
                                       Scratch& scratch,
                                       TokenBuffer& tokens) const;
  absl::StatusOr<bool> AlwaysStartsWith(size_t size, const TokenSet& avoided,
                                        Scratch& scratch) const;
  absl::Status AddCharacters(std::string_view text, bool ends_word,
                             const TokenSet& avoided, bool& unknown_pending,
                             Scratch& scratch) const;
  absl::Status ApplyMerges(size_t size, const TokenSet& avoided,
                           Scratch& scratch) const;
  void QueueMerge(int32_t position, Scratch& scratch) const;

  std::vector<std::string> spellings_;
  absl::flat_hash_map<std::string_view, TokenId> ids_;  // Views `spellings_`.
  // The ids of the first code points, which saves a hash lookup for most text.
  std::array<TokenId, 512> low_characters_{};
  std::array<TokenId, 256> fallback_{};  // The fallback token of each byte.
  absl::flat_hash_map<std::pair<TokenId, TokenId>, int32_t> ranks_;
  std::vector<TokenId> merged_;  // The result of each merge, by rank.
  size_t longest_token_ = 1;
  TokenId unknown_ = kNoToken;
  bool fuse_unknown_ = false;
  bool ignore_merges_ = false;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_BPE_H_
