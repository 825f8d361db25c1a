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

absl::StatusOr<GuardedText> RemoveMarkers(std::string_view marked,
                                          const Markers& markers,
                                          MemoryCharge& charge) {
  GuardedText result;
  std::vector<TextRange>& ranges = result.guarded;
  QUIRE_RETURN_IF_ERROR(charge.Add(marked.size()));
  QUIRE_RETURN_IF_ERROR(charge.MakeRoom(ranges, markers.Count(marked)));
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

absl::StatusOr<bool> ControlTokens::MarkText(const Markers& markers,
                                             std::string& text,
                                             MemoryCharge& charge) const {
  if (!MightSpellToken(text)) return false;
  const std::string_view whole = text;
  const std::string break_marker = markers.Make(kBreak);
  MemoryCharge scratch(charge.meter());
  std::string broken;
  size_t done = 0;
  for (size_t offset = 0; offset < whole.size();) {
    const AddedToken* token = finder_.LongestAtStart(whole.substr(offset));
    const size_t size = CharacterSize(whole[offset]);
    offset += size;
    if (token == nullptr || token->content.size() == size) continue;
    QUIRE_RETURN_IF_ERROR(
        scratch.MakeRoom(broken, offset - done + break_marker.size()));
    broken.append(whole.substr(done, offset - done)).append(break_marker);
    done = offset;
  }
  if (done > 0) {
    QUIRE_RETURN_IF_ERROR(scratch.MakeRoom(broken, whole.size() - done));
    broken += whole.substr(done);
  }
  const std::string_view inner = done > 0 ? broken : whole;
  QUIRE_RETURN_IF_ERROR(charge.Add(inner.size() + 2 * Markers::kMaxBytes));
  text = markers.Wrap(inner, kBegin, kEnd);
  return true;
}

absl::StatusOr<bool> ControlTokens::Mark(const Markers& markers, Json& json,
                                         MemoryCharge& charge) const {
  const auto mark = [&](std::string& text) -> absl::StatusOr<bool> {
    if (keywords_.contains(text)) return false;
    return MarkText(markers, text, charge);
  };
  if (std::string* text = json.string()) return mark(*text);
  bool marked = false;
  if (Json::Array* array = json.array()) {
    for (Json& element : *array) {
      QUIRE_ASSIGN_OR_RETURN(const bool in_element,
                             Mark(markers, element, charge));
      marked |= in_element;
    }
  } else if (Json::Object* object = json.object()) {
    for (auto& [key, value] : *object) {
      QUIRE_ASSIGN_OR_RETURN(const bool in_key, mark(key));
      QUIRE_ASSIGN_OR_RETURN(const bool in_value, Mark(markers, value, charge));
      marked |= in_key || in_value;
    }
  }
  return marked;
}

absl::StatusOr<GuardedText> ControlTokens::Guard(
    std::string plain, std::string_view marked, const Markers& markers,
    const EncodeLimits& limits) const {
  MemoryCharge charge(limits.meter);
  QUIRE_ASSIGN_OR_RETURN(GuardedText result,
                         RemoveMarkers(marked, markers, charge));
  if (result.text == plain) return result;
  // The template looks into the text, and the markers changed what it saw. Its
  // own rendering stands unless there is something to guard against.
  QUIRE_ASSIGN_OR_RETURN(
      const EncodedText with_guard,
      tokenizer_.Encode(result.text, false, limits, result.guarded, ids_));
  if (with_guard.at_least > 0) return result;  // It is too long to be used.
  QUIRE_RETURN_IF_ERROR(
      charge.Add(with_guard.ids.capacity() * sizeof(TokenId)));
  QUIRE_ASSIGN_OR_RETURN(const EncodedText without,
                         tokenizer_.Encode(result.text, false, limits));
  if (with_guard.ids != without.ids) return result;
  return GuardedText{std::move(plain)};
}

}  // namespace quire::scheduler
