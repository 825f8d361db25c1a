#include "scheduler/text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "common/utf8.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/printing.h"

namespace quire::scheduler::jinja {
namespace {

// The offset `count` characters after `offset`, or else the end.
size_t Advance(std::string_view text, size_t offset, int64_t count) {
  const size_t start = offset;
  for (; count > 0 && offset < text.size(); --count) {
    offset += CharacterSize(text[offset]);
  }
  Budget::SpendOnCharacters(offset - start);
  return offset;
}

// Removes from `side` of `text` the characters for which `test` holds.
template <typename Test>
std::string_view DropWhile(std::string_view text, Side side, Test test) {
  const size_t size = text.size();
  while (side != Side::kRight && !text.empty()) {
    size_t end = 0;
    const char32_t code = NextCharacter(text, end);
    if (!test(code, text.substr(0, end))) break;
    text.remove_prefix(end);
  }
  while (side != Side::kLeft && !text.empty()) {
    size_t begin = text.size();
    const char32_t code = PreviousCharacter(text, begin);
    if (!test(code, text.substr(begin))) break;
    text = text.substr(0, begin);
  }
  Budget::SpendOnCharacters(size - text.size());
  return text;
}

Values SplitAtSpace(const Value& string, int64_t max_splits, Side side) {
  Values parts;
  std::string_view rest = Strip(string.text(), side);
  for (; !rest.empty() && max_splits != std::ssize(parts);) {
    const std::string_view after = DropWhile(
        rest, side,
        [](char32_t code, std::string_view) { return !IsSpace(code); });
    parts.push_back(string.Part(side == Side::kLeft
                                    ? rest.substr(0, rest.size() - after.size())
                                    : rest.substr(after.size())));
    rest = Strip(after, side);
  }
  if (!rest.empty()) parts.push_back(string.Part(rest));
  return parts;
}

Values SplitAtSeparator(const Value& string, std::string_view separator,
                        int64_t max_splits, Side side) {
  if (separator.empty()) Fail("empty separator");
  Values parts;
  std::string_view rest = string.text();
  while (max_splits != std::ssize(parts)) {
    const size_t at =
        side == Side::kLeft ? Find(rest, separator) : FindLast(rest, separator);
    if (at == kNotFound) break;
    const std::string_view before = rest.substr(0, at);
    const std::string_view after = rest.substr(at + separator.size());
    parts.push_back(string.Part(side == Side::kLeft ? before : after));
    rest = side == Side::kLeft ? after : before;
  }
  parts.push_back(string.Part(rest));
  return parts;
}

}  // namespace

size_t Find(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  if (text.size() - from < part.size()) return kNotFound;
  // Unlike string_view::find, this takes linear time.
  const auto* found = static_cast<const char*>(
      memmem(text.data() + from, text.size() - from, part.data(), part.size()));
  const size_t at = found == nullptr ? text.size() : found - text.data();
  Budget::SpendOnBytes(2 * (at - from + part.size()));
  return found == nullptr ? kNotFound : at;
}

size_t FindLast(std::string_view text, std::string_view part) {
  if (part.empty()) return text.size();
  size_t end = text.size();
  for (; end >= part.size(); --end) {
    if (text[end - 1] != part.back()) continue;
    Budget::SpendOnBytes(part.size());
    if (text.substr(end - part.size(), part.size()) == part) break;
  }
  Budget::SpendOnBytes(2 * (text.size() - end));
  return end < part.size() ? kNotFound : end - part.size();
}

int64_t CountCharacters(std::string_view text) {
  Budget::SpendOnBytes(text.size());
  return std::count_if(text.begin(), text.end(),
                       [](char byte) { return (byte & 0xC0) != 0x80; });
}

int64_t CountCharacters(const Value& string) {
  return string.known_ascii() ? std::ssize(string.text())
                              : CountCharacters(string.text());
}

Value Substring(const Value& string, int64_t begin, int64_t end) {
  const std::string_view text = string.text();
  const int64_t count = std::max<int64_t>(end - begin, 0);
  if (string.known_ascii()) {
    return string.Part(
        text.substr(std::min<size_t>(begin, text.size()), count));
  }
  const size_t first = Advance(text, 0, begin);
  return string.Part(text.substr(first, Advance(text, first, count) - first));
}

std::string_view Strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters) {
  return DropWhile(text, side, [&](char32_t code, std::string_view bytes) {
    return characters ? Find(*characters, bytes) != kNotFound : IsSpace(code);
  });
}

Values Split(const Value& string, std::optional<std::string_view> separator,
             int64_t max_splits, Side side) {
  Values parts = separator
                     ? SplitAtSeparator(string, *separator, max_splits, side)
                     : SplitAtSpace(string, max_splits, side);
  if (side == Side::kRight) std::reverse(parts.begin(), parts.end());
  return parts;
}

Values SplitLines(const Value& string, bool keep_ends) {
  const std::string_view text = string.text();
  Budget::SpendOnCharacters(text.size());
  Values lines;
  size_t begin = 0;
  for (size_t next = 0; next < text.size();) {
    const size_t end = next;
    if (!IsLineBreak(NextCharacter(text, next))) continue;
    if (text.substr(end, 2) == "\r\n") ++next;
    lines.push_back(
        string.Part(text.substr(begin, (keep_ends ? next : end) - begin)));
    begin = next;
  }
  if (begin < text.size()) lines.push_back(string.Part(text.substr(begin)));
  return lines;
}

Text Replace(std::string_view text, std::string_view from, std::string_view to,
             int64_t count) {
  Text out;
  size_t done = 0;
  size_t search = 0;
  for (int64_t replaced = 0; replaced != count; ++replaced) {
    Budget::Spend();
    const size_t at = Find(text, from, search);
    if (at == kNotFound) break;
    out.append(text.substr(done, at - done)).append(to);
    search = done = at + from.size();
    if (!from.empty()) continue;
    if (at == text.size()) break;
    search += CharacterSize(text[at]);
  }
  out += text.substr(done);
  return out;
}

void AppendRepeated(std::string_view text, int64_t count, Text& out) {
  const size_t end = out.size() + RepeatedSize(text.size(), count);
  if (end > out.capacity()) out.reserve(end);
  if (text.size() == 1) out.resize(end, text[0]);
  while (out.size() < end) {
    Budget::Spend();
    out += text;
  }
}

Text Pad(std::string_view text, int64_t width, Side side,
         std::string_view fill) {
  const int64_t length = CountCharacters(text);
  const int64_t room = std::max(width, length) - length;
  // As in str.center, an odd fill character goes left if `width` is odd.
  const int64_t left = side == Side::kBoth   ? room / 2 + (room & width & 1)
                       : side == Side::kLeft ? room
                                             : 0;
  Text out;
  AppendRepeated(fill, left, out);
  out += text;
  AppendRepeated(fill, room - left, out);
  return out;
}

bool IsAllOfCase(std::string_view text, Case wanted) {
  Budget::SpendOnCharacters(text.size());
  bool found = false;
  for (size_t offset = 0; offset < text.size();) {
    const Case own = CaseOf(NextCharacter(text, offset));
    if (own != Case::kNone && own != wanted) return false;
    found = found || own == wanted;
  }
  return found;
}

Value Escape(const Value& value) {
  if (value.is_markup()) return value;
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::string_view kEscapes[] = {"&amp;", "&lt;", "&gt;", "&#34;",
                                           "&#39;"};
  const Value string = ToString(value);
  Budget::SpendOnCharacters(string.text().size());
  Text out;
  for (const char byte : string.text()) {
    if (const size_t index = kSpecial.find(byte); index != kNotFound) {
      out += kEscapes[index];
    } else {
      out += byte;
    }
  }
  return Value::String(std::move(out)).As(Value::Flavor::kMarkup);
}

}  // namespace quire::scheduler::jinja
