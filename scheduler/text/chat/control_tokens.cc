#include "scheduler/text/chat/control_tokens.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>
#include <vector>

#include "common/status.h"
#include "common/text.h"
#include "common/utf8.h"
#include "scheduler/text/chat/chat_messages.h"
#include "scheduler/text/unicode.h"

namespace quire::scheduler {
namespace {

// kBreak goes inside a token's text. It hides the token from the template,
// which might otherwise cut a user's message at a "</think>".
enum Marker : uint32_t { kBegin, kEnd, kBreak };
static_assert(kBreak < kFirstFreeMarker);

std::string CoreOf(std::string_view text) {
  const auto is_alphanumeric = [](unsigned char byte) {
    return std::isalnum(byte) != 0;
  };
  while (!text.empty() && !is_alphanumeric(text.front())) text.remove_prefix(1);
  while (!text.empty() && !is_alphanumeric(text.back())) text.remove_suffix(1);
  return Lowercase(text);
}

GuardedText RemoveMarkers(std::string_view marked, const Markers& markers) {
  GuardedText result;
  std::vector<TextRange>& ranges = result.guarded;
  std::optional<size_t> open;  // An index into `ranges`.
  // A template may drop the end of a text. So until a kEnd appears, only the
  // positions of the markers themselves are guarded.
  result.text = markers.Remove(marked, [&](uint32_t marker, size_t offset) {
    if (marker == kEnd && open) {
      ranges.resize(*open + 1);
      ranges.back().end = offset;
      open.reset();
      return;
    }
    if (marker == kBegin) open = ranges.size();
    ranges.push_back({offset, offset});
  });
  return result;
}

}  // namespace

ControlTokens::ControlTokens(const Tokenizer& tokenizer,
                             const jinja::Literals& written)
    : tokenizer_(tokenizer) {
  std::string texts;
  for (const std::string& text : written.texts) texts.append(text) += '\0';
  for (const AddedToken& token : tokenizer.added_tokens()) {
    const std::string& content = token.content;
    if (!token.special && (SkipSpaceForward(content, 0) == content.size() ||
                           texts.find(content) == std::string::npos)) {
      continue;
    }
    ids_.insert(token.id);
    finder_.Add(token);
    cores_.insert(CoreOf(content));
    for (const unsigned char byte : {content.front(), content.back()}) {
      edges_.set(std::tolower(byte)).set(std::toupper(byte));
    }
  }
  for (size_t byte = 0x80; byte < edges_.size(); ++byte) edges_.set(byte);
  for (const auto* words : {&written.fields, &written.texts}) {
    for (const std::string& word : *words) {
      if (IsWord(word) && finder_.LongestAtStart(word) == nullptr) {
        keywords_.insert(word);
      }
    }
  }
}

bool ControlTokens::MightSpellToken(std::string_view text) const {
  if (text.empty()) return false;
  return std::ranges::any_of(
             text, [this](unsigned char byte) { return edges_[byte]; }) ||
         cores_.contains(CoreOf(text));
}

bool ControlTokens::MarkText(const Markers& markers, std::string& text) const {
  if (!MightSpellToken(text)) return false;
  const std::string_view whole = text;
  const std::string break_marker = markers.Make(kBreak);
  std::string broken;
  size_t done = 0;
  for (size_t offset = 0; offset < whole.size();) {
    const AddedToken* token = finder_.LongestAtStart(whole.substr(offset));
    const size_t size = CharacterSize(whole[offset]);
    offset += size;
    if (token == nullptr || token->content.size() == size) continue;
    broken.append(whole.substr(done, offset - done)).append(break_marker);
    done = offset;
  }
  text = markers.Wrap(broken.append(whole.substr(done)), kBegin, kEnd);
  return true;
}

bool ControlTokens::Mark(const Markers& markers, Json& json) const {
  const auto mark = [&](std::string& text) {
    return !keywords_.contains(text) && MarkText(markers, text);
  };
  bool marked = false;
  if (std::string* text = json.string()) {
    marked = mark(*text);
  } else if (Json::Array* array = json.array()) {
    for (Json& element : *array) marked |= Mark(markers, element);
  } else if (Json::Object* object = json.object()) {
    for (auto& [key, value] : *object) {
      marked |= mark(key);
      marked |= Mark(markers, value);
    }
  }
  return marked;
}

absl::StatusOr<GuardedText> ControlTokens::Guard(std::string plain,
                                                 std::string_view marked,
                                                 const Markers& markers) const {
  GuardedText result = RemoveMarkers(marked, markers);
  if (result.text == plain) return result;
  // The template looks into the text, and the markers changed what it saw. Its
  // own rendering stands unless there is something to guard against.
  QUIRE_ASSIGN_OR_RETURN(
      const std::vector<TokenId> with_guard,
      tokenizer_.Encode(result.text, false, result.guarded, ids_));
  QUIRE_ASSIGN_OR_RETURN(const std::vector<TokenId> without,
                         tokenizer_.Encode(result.text, false));
  if (with_guard != without) return result;
  return GuardedText{std::move(plain)};
}

}  // namespace quire::scheduler
