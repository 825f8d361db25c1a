#include "scheduler/api/text_offsets.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>

#include "common/utf8.h"

namespace quire::scheduler {
namespace {

// The maximum number of characters that normalization composes into one.
constexpr int kMaxComposed = 8;

bool IsSpace(char byte) {
  return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

size_t CountLeadingSpaces(std::string_view text) {
  return std::min(text.find_first_not_of(' '), text.size());
}

std::string_view BytesOf(const Tokenizer& tokenizer, TokenId token) {
  const TokenTexts& texts = tokenizer.texts();
  if (texts.IsSkipped(token, /*skip_special=*/false)) return {};
  return texts.Bytes(token, /*is_first=*/false);
}

std::vector<TokenId> Encoded(const Tokenizer& tokenizer, std::string_view text,
                             bool add_special_tokens) {
  return tokenizer.Encode(text, add_special_tokens)
      .value_or(std::vector<TokenId>());
}

// How many tokens the tokenizer adds before any text.
size_t CountAddedBefore(const Tokenizer& tokenizer) {
  const std::vector<TokenId> bare = Encoded(tokenizer, "a", false);
  const std::vector<TokenId> whole = Encoded(tokenizer, "a", true);
  return std::search(whole.begin(), whole.end(), bare.begin(), bare.end()) -
         whole.begin();
}

// Aligns a source text with the concatenated bytes of its tokens (`spelled_`),
// to find where each token starts in the source.
class Aligner {
 public:
  // The first `num_added` tokens are not from the text.
  Aligner(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
          size_t num_added, std::string_view text)
      : tokenizer_(tokenizer), text_(text) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      starts_.push_back(spelled_.size());
      if (i >= num_added) spelled_ += BytesOf(tokenizer, tokens[i]);
    }
    encodes_left_ = kMaxComposed * spelled_.size();
  }

  std::vector<int32_t> Run() && {
    while (!text_.empty()) Advance(NextMatch());
    offsets_.resize(starts_.size(), characters_);
    return std::move(offsets_);
  }

 private:
  // How many leading bytes of `spelled_` and of `text_` correspond.
  struct Match {
    size_t spelled = 0;
    size_t text = 0;
  };

  std::string_view rest() const {
    return std::string_view(spelled_).substr(position_);
  }

  Match NextMatch() {
    const size_t size = CharacterSize(text_.front());
    if (HasAddedSpace()) {
      return IsDropped(text_.substr(0, size)) ? Match{.text = size}
                                              : Match{.spelled = 1};
    }
    if (rest().starts_with(text_.substr(0, size))) return {size, size};
    if (const std::optional<Match> match = MatchNormalised()) return *match;
    // The tokenizer dropped the character, or it is in a long run of combining
    // marks. The two sides meet again at the next ASCII character, if not
    // before.
    const size_t unmatched = rest().empty() ? 0 : CharacterSize(rest().front());
    if (unmatched < 2 || IsSpace(text_.front())) return {.text = size};
    return {.spelled = std::min(unmatched, rest().size())};
  }

  // Whether the tokens' next byte is a space that the source lacks, such as one
  // that the tokenizer put before a word. In a run of spaces, the first counts
  // as the added one.
  bool HasAddedSpace() const {
    if (!rest().starts_with(' ')) return false;
    if (position_ > 0 && spelled_[position_ - 1] == ' ')
      return !text_.starts_with(' ');
    const size_t run = CountLeadingSpaces(rest());
    return CountLeadingSpaces(text_.substr(0, run)) < run;
  }

  // Whether the tokenizer drops `character`, in which case the tokens' next
  // spaces may be ones that follow it in the source.
  bool IsDropped(std::string_view character) {
    if (IsSpace(character.front()) || encodes_left_ == 0 ||
        rest().substr(1).starts_with(character)) {
      return false;
    }
    --encodes_left_;
    return Encoded(tokenizer_, character, false).empty();
  }

  // Finds the shortest prefix of the source that normalizes to the tokens' next
  // bytes.
  std::optional<Match> MatchNormalised() {
    // White space may be dropped, as beside some added tokens, but never
    // composed.
    if (IsSpace(text_.front())) return std::nullopt;
    size_t size = 0;
    for (int i = 0; i < kMaxComposed && size < text_.size(); ++i) {
      if (encodes_left_ == 0) break;
      --encodes_left_;
      size += CharacterSize(text_[size]);
      std::string normal;
      for (const TokenId token :
           Encoded(tokenizer_, text_.substr(0, size), false)) {
        normal += BytesOf(tokenizer_, token);
      }
      normal.erase(0, CountLeadingSpaces(normal));
      if (rest().starts_with(normal)) return Match{normal.size(), size};
    }
    return std::nullopt;
  }

  void Advance(Match match) {
    const int32_t after =
        characters_ + CountCharacters(text_.substr(0, match.text));
    while (offsets_.size() < starts_.size() && match.spelled > 0 &&
           starts_[offsets_.size()] < position_ + match.spelled) {
      offsets_.push_back(starts_[offsets_.size()] > position_ ? after
                                                              : characters_);
    }
    position_ += match.spelled;
    text_.remove_prefix(match.text);
    characters_ = after;
  }

  const Tokenizer& tokenizer_;
  std::string_view text_;   // The part not yet aligned.
  int32_t characters_ = 0;  // Before `text_`.
  std::string spelled_;
  size_t position_ = 0;         // In `spelled_`.
  std::vector<size_t> starts_;  // Of each token, in `spelled_`.
  // Limits calls to the tokenizer, so that a huge text with few tokens does not
  // cost one call per character.
  size_t encodes_left_ = 0;
  std::vector<int32_t> offsets_;
};

}  // namespace

int32_t CountCharacters(std::string_view text) {
  return static_cast<int32_t>(std::count_if(
      text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; }));
}

void OutputOffsets::StartToken(const Detokenizer& detokenizer) {
  std::string unfinished;
  Detokenizer(detokenizer).Flush(unfinished);
  held_.push_back(decoded_ + CountCharacters(unfinished));
}

void OutputOffsets::Release(std::string_view text, bool is_end,
                            std::vector<int32_t>& offsets) {
  released_ += CountCharacters(text);
  const auto end =
      is_end ? held_.end()
             : std::upper_bound(held_.begin(), held_.end(), released_);
  std::transform(
      held_.begin(), end, std::back_inserter(offsets),
      [this](int32_t offset) { return std::min(offset, released_); });
  held_.erase(held_.begin(), end);
}

size_t OffsetsMemoryBytes(const Tokenizer& tokenizer,
                          std::span<const TokenId> tokens) {
  size_t bytes = 0;
  for (const TokenId token : tokens) bytes += BytesOf(tokenizer, token).size();
  // A buffer that doubles holds up to three times its contents as it moves.
  return 3 * (bytes + tokens.size() * (sizeof(size_t) + sizeof(int32_t)));
}

std::vector<int32_t> OffsetsInDecoded(const Tokenizer& tokenizer,
                                      std::span<const TokenId> tokens) {
  Detokenizer detokenizer(tokenizer, /*skip_special_tokens=*/false);
  OutputOffsets follower;
  std::string text;
  for (const TokenId token : tokens) {
    follower.StartToken(detokenizer);
    const size_t before = text.size();
    detokenizer.Add(token, text);
    follower.AddDecoded(std::string_view(text).substr(before));
  }
  detokenizer.Flush(text);
  std::vector<int32_t> offsets;
  follower.Release(text, /*is_end=*/true, offsets);
  return offsets;
}

std::vector<int32_t> OffsetsInSource(const Tokenizer& tokenizer,
                                     std::span<const TokenId> tokens,
                                     std::string_view text,
                                     bool add_special_tokens) {
  // Tokens that are added after the text get the offset of its end anyway.
  const size_t num_added = add_special_tokens ? CountAddedBefore(tokenizer) : 0;
  return Aligner(tokenizer, tokens, num_added, text).Run();
}

}  // namespace quire::scheduler
