#include "scheduler/text/tokenizer/bpe.h"

#include <algorithm>
#include <functional>

#include "common/status.h"
#include "common/utf8.h"

namespace quire::scheduler {
namespace {

constexpr int32_t kNone = -1;

}  // namespace

TokenId Bpe::Find(std::string_view spelling) const {
  const auto found = ids_.find(spelling);
  return found == ids_.end() ? kNoToken : found->second;
}

absl::Status Bpe::Encode(std::string_view word, const TokenSet& avoided,
                         Scratch& scratch, TokenBuffer& tokens) const {
  if (const TokenId whole = ignore_merges_ ? Find(word) : kNoToken;
      whole != kNoToken && !avoided.contains(whole)) {
    return tokens.Add(whole);
  }
  if (word.size() > window()) {
    const size_t before = tokens.ids().size();
    QUIRE_ASSIGN_OR_RETURN(const bool done,
                           EncodeInWindows(word, avoided, scratch, tokens));
    if (done) return tokens.Expect(0);
    tokens.ids().resize(before);
  }
  scratch.characters_.clear();
  bool unknown_pending = false;
  QUIRE_RETURN_IF_ERROR(AddCharacters(word, /*ends_word=*/true, avoided,
                                      unknown_pending, scratch));
  const size_t size = scratch.characters_.size();
  QUIRE_RETURN_IF_ERROR(ApplyMerges(size, avoided, scratch));
  QUIRE_RETURN_IF_ERROR(tokens.MakeRoom(size));
  for (size_t i = 0; i < size; i = scratch.EndOf(i)) {
    tokens.ids().push_back(scratch.symbols_[i].token);
  }
  return tokens.Expect(0);
}

// Merging takes 36 bytes a character, so a long word is merged in windows.
//
// Until the first merge across a boundary, the two tokens that would meet there
// form just as they would with nothing around them. So a list of tokens is its
// text's encoding if, and only if, each pair of neighbours in it is. A window
// therefore starts at a token of the one before, well short of its end, and the
// two encodings join if that token comes out the same. Returns false if not.
absl::StatusOr<bool> Bpe::EncodeInWindows(std::string_view word,
                                          const TokenSet& avoided,
                                          Scratch& scratch,
                                          TokenBuffer& tokens) const {
  std::vector<TokenId>& characters = scratch.characters_;
  characters.clear();
  bool unknown_pending = false;
  size_t shared_size = 0;  // Of the token that two windows share.
  while (!word.empty()) {
    size_t bytes = std::min(window(), word.size());
    while (bytes < word.size() && (word[bytes] & 0xC0) == 0x80) ++bytes;
    const bool is_last = bytes == word.size();
    QUIRE_RETURN_IF_ERROR(AddCharacters(word.substr(0, bytes), is_last, avoided,
                                        unknown_pending, scratch));
    word.remove_prefix(bytes);
    const size_t size = characters.size();
    QUIRE_RETURN_IF_ERROR(ApplyMerges(size, avoided, scratch));
    if (shared_size > 0 && scratch.EndOf(0) != shared_size) return false;

    QUIRE_RETURN_IF_ERROR(tokens.MakeRoom(size));
    const size_t kept = is_last ? 0 : overlap();
    size_t done = 0;
    for (; done < size && scratch.EndOf(done) + kept <= size;
         done = scratch.EndOf(done)) {
      tokens.ids().push_back(scratch.symbols_[done].token);
    }
    if (is_last || done == 0) continue;
    shared_size = scratch.EndOf(done) - done;
    characters.erase(characters.begin(), characters.begin() + done);
    if (tokens.HasRoomFor(0)) continue;
    QUIRE_ASSIGN_OR_RETURN(const bool is_final,
                           AlwaysStartsWith(shared_size, avoided, scratch));
    if (is_final) QUIRE_RETURN_IF_ERROR(tokens.Expect(0));
  }
  return true;
}

// Whether the scratch's characters start with a token of `size`, whatever comes
// after them. Some token must end within one token's length of their end.
absl::StatusOr<bool> Bpe::AlwaysStartsWith(size_t size, const TokenSet& avoided,
                                           Scratch& scratch) const {
  for (size_t cut = 0; cut < longest_token_; ++cut) {
    QUIRE_RETURN_IF_ERROR(
        ApplyMerges(scratch.characters_.size() - cut, avoided, scratch));
    if (scratch.EndOf(0) != size) return false;
  }
  return true;
}

// Merges the first `size` of the scratch's characters, in O(n log n) time.
absl::Status Bpe::ApplyMerges(size_t size, const TokenSet& avoided,
                              Scratch& scratch) const {
  std::vector<Scratch::Symbol>& symbols = scratch.symbols_;
  std::vector<uint64_t>& heap = scratch.heap_;
  symbols.clear();
  QUIRE_RETURN_IF_ERROR(scratch.charge_.MakeRoom(symbols, size));
  // A merge takes one candidate off the heap, and adds up to two.
  QUIRE_RETURN_IF_ERROR(scratch.charge_.MakeRoom(heap, 2 * size));
  const auto end = static_cast<int32_t>(size);
  for (int32_t i = 0; i < end; ++i) {
    symbols.push_back({scratch.characters_[i], i - 1, i + 1, kNone});
  }
  for (int32_t i = 0; i < end; ++i) QueueMerge(i, scratch);

  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end(), std::greater<>());
    const auto rank = static_cast<int32_t>(heap.back() >> 32);
    const auto position = static_cast<int32_t>(heap.back());
    heap.pop_back();
    Scratch::Symbol& left = symbols[position];
    if (left.rank != rank) continue;  // One of the pair has merged since.
    if (avoided.contains(merged_[rank])) continue;
    Scratch::Symbol& right = symbols[left.next];
    right.rank = kNone;
    left.token = merged_[rank];
    left.next = right.next;
    if (left.next != end) symbols[left.next].previous = position;
    if (left.previous != kNone) QueueMerge(left.previous, scratch);
    QueueMerge(position, scratch);
  }
  return absl::OkStatus();
}

bool Bpe::Knows(std::string_view characters) const {
  for (size_t offset = 0; offset < characters.size();) {
    const std::string_view bytes =
        characters.substr(offset, CharacterSize(characters[offset]));
    if (Find(bytes) == kNoToken && !HasFallbackFor(bytes)) return false;
    offset += bytes.size();
  }
  return true;
}

bool Bpe::HasFallbackFor(std::string_view bytes) const {
  return std::all_of(bytes.begin(), bytes.end(), [this](unsigned char byte) {
    return fallback_[byte] != kNoToken;
  });
}

// As in the `tokenizers` library, fallback bytes are written ahead of an
// unknown token that is still pending.
absl::Status Bpe::AddCharacters(std::string_view text, bool ends_word,
                                const TokenSet& avoided, bool& unknown_pending,
                                Scratch& scratch) const {
  std::vector<TokenId>& characters = scratch.characters_;
  QUIRE_RETURN_IF_ERROR(scratch.charge_.meter().Spend(text.size()));
  QUIRE_RETURN_IF_ERROR(scratch.charge_.MakeRoom(characters, text.size() + 1));
  const auto add = [&characters](TokenId token) {
    characters.push_back(token);
  };
  for (size_t offset = 0; offset < text.size();) {
    const size_t start = offset;
    const char32_t code = NextCharacter(text, offset);
    const std::string_view bytes = text.substr(start, offset - start);
    const TokenId token =
        code < low_characters_.size() ? low_characters_[code] : Find(bytes);
    if (token != kNoToken &&
        !(avoided.contains(token) && HasFallbackFor(bytes))) {
      if (std::exchange(unknown_pending, false)) add(unknown_);
      add(token);
    } else if (HasFallbackFor(bytes)) {
      for (const unsigned char byte : bytes) add(fallback_[byte]);
    } else if (unknown_ != kNoToken) {
      if (std::exchange(unknown_pending, true) && !fuse_unknown_) add(unknown_);
    }
  }
  if (ends_word && unknown_pending) add(unknown_);
  return absl::OkStatus();
}

void Bpe::QueueMerge(int32_t position, Scratch& scratch) const {
  Scratch::Symbol& left = scratch.symbols_[position];
  left.rank = kNone;
  if (left.next == std::ssize(scratch.symbols_)) return;
  const auto found =
      ranks_.find(std::pair(left.token, scratch.symbols_[left.next].token));
  if (found == ranks_.end()) return;
  left.rank = found->second;
  scratch.heap_.push_back(static_cast<uint64_t>(left.rank) << 32 |
                          static_cast<uint32_t>(position));
  std::push_heap(scratch.heap_.begin(), scratch.heap_.end(), std::greater<>());
}

}  // namespace quire::scheduler
