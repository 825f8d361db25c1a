#include "scheduler/text/tokenizer/bpe.h"

#include <algorithm>
#include <functional>

#include "common/utf8.h"

namespace quire::scheduler {
namespace {

constexpr int32_t kNone = -1;

}  // namespace

TokenId Bpe::Find(std::string_view spelling) const {
  const auto found = ids_.find(spelling);
  return found == ids_.end() ? kNoToken : found->second;
}

void Bpe::Encode(std::string_view word, const TokenSet& avoided,
                 Scratch& scratch, std::vector<TokenId>& tokens) const {
  if (const TokenId whole = ignore_merges_ ? Find(word) : kNoToken;
      whole != kNoToken && !avoided.contains(whole)) {
    tokens.push_back(whole);
    return;
  }
  SplitIntoCharacters(word, avoided, scratch);
  std::vector<Scratch::Symbol>& symbols = scratch.symbols_;
  std::vector<uint64_t>& heap = scratch.heap_;
  if (symbols.empty()) return;
  symbols.back().next = kNone;
  for (int32_t i = 0; i < std::ssize(symbols); ++i) QueueMerge(i, scratch);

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
    if (left.next != kNone) symbols[left.next].previous = position;
    if (left.previous != kNone) QueueMerge(left.previous, scratch);
    QueueMerge(position, scratch);
  }
  for (int32_t i = 0; i != kNone; i = symbols[i].next) {
    tokens.push_back(symbols[i].token);
  }
}

bool Bpe::HasFallbackFor(std::string_view bytes) const {
  return std::all_of(bytes.begin(), bytes.end(), [this](unsigned char byte) {
    return fallback_[byte] != kNoToken;
  });
}

void Bpe::SplitIntoCharacters(std::string_view word, const TokenSet& avoided,
                              Scratch& scratch) const {
  std::vector<Scratch::Symbol>& symbols = scratch.symbols_;
  symbols.clear();
  const auto add = [&symbols](TokenId token) {
    const auto position = static_cast<int32_t>(symbols.size());
    symbols.push_back({token, position - 1, position + 1, kNone});
  };
  // As in the `tokenizers` library, fallback bytes are written ahead of an
  // unknown token that is still pending.
  bool unknown_pending = false;
  for (size_t offset = 0; offset < word.size();) {
    const size_t start = offset;
    const char32_t code = NextCharacter(word, offset);
    const std::string_view bytes = word.substr(start, offset - start);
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
  if (unknown_pending) add(unknown_);
}

void Bpe::QueueMerge(int32_t position, Scratch& scratch) const {
  Scratch::Symbol& left = scratch.symbols_[position];
  left.rank = kNone;
  if (left.next == kNone) return;
  const auto found =
      ranks_.find(std::pair(left.token, scratch.symbols_[left.next].token));
  if (found == ranks_.end()) return;
  left.rank = found->second;
  scratch.heap_.push_back(static_cast<uint64_t>(left.rank) << 32 |
                          static_cast<uint32_t>(position));
  std::push_heap(scratch.heap_.begin(), scratch.heap_.end(), std::greater<>());
}

}  // namespace quire::scheduler
