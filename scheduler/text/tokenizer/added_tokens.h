#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_ADDED_TOKENS_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_ADDED_TOKENS_H_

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
#include "scheduler/text/tokenizer/bpe.h"
#include "scheduler/text/tokenizer/components.h"
#include "scheduler/text/tokenizer/normalizer.h"
#include "scheduler/text/tokenizer/token_buffer.h"

namespace quire::scheduler {

// A token that is matched whole in the text, before byte-pair encoding.
struct AddedToken {
  TokenId id = 0;
  std::string content;
  bool special = false;      // Decoding may skip the token.
  bool normalized = false;   // Matched after the normalizer, not before.
  bool single_word = false;  // Not matched inside a word.
  bool lstrip = false;       // Consumes the white space on its left.
  bool rstrip = false;       // Consumes the white space on its right.
};

// Reads an entry of "added_tokens", or a similar one in another file. The id is
// not read.
absl::StatusOr<AddedToken> ReadAddedToken(const JsonReader& json,
                                          bool special_by_default = false);

// Gives each token its id. Of two with the same content, the later one wins.
std::vector<AddedToken> NumberAddedTokens(std::vector<AddedToken> tokens,
                                          const Bpe& model);

// Returns `token` with the content to search for, which has been through the
// normalizer if the token is `normalized`. Fails if that content is too long.
absl::StatusOr<AddedToken> NormalizeAddedToken(AddedToken token,
                                               const Normalizer& normalizer);

// Finds added tokens, leftmost and then longest first. Thread-safe once built.
class AddedTokenFinder {
 public:
  // Whether a token that was found at this offset must stay ordinary text.
  using Veto = absl::FunctionRef<bool(const AddedToken&, size_t offset)>;

  void Add(const AddedToken& token);

  // Goes through `input` in order: appends each added token to `tokens`, and
  // calls `sink` with the text between them.
  absl::Status Split(Fragment input, Veto stays_text, TokenBuffer& tokens,
                     FragmentSink sink) const;

  // Returns the longest token that the non-empty `text` starts with, or null.
  const AddedToken* LongestAtStart(std::string_view text) const {
    return is_first_byte_[static_cast<unsigned char>(text[0])]
               ? SearchTrie(text)
               : nullptr;
  }

 private:
  const AddedToken* SearchTrie(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  // A trie of bytes. Node 0 is the root.
  std::array<bool, 256> is_first_byte_{};
  absl::flat_hash_map<std::pair<int32_t, char>, int32_t> children_;
  std::vector<int32_t> token_at_node_ = {-1};  // Index in `tokens_`, or -1.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_ADDED_TOKENS_H_
