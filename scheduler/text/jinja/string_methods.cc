// The methods of Python's str.

#include <algorithm>

#include "common/utf8.h"
#include "scheduler/text/jinja/access.h"
#include "scheduler/text/jinja/builtins.h"
#include "scheduler/text/jinja/characters.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/formatting.h"
#include "scheduler/text/jinja/strings.h"

namespace quire::scheduler::jinja {
namespace {

// What is made from markup is markup.
Value Result(const Invocation& call, Text text) {
  return Value::String(std::move(text)).As(call.self().flavor());
}

template <Recasing kRecasing>
Value Recased(const Invocation& call) {
  return Result(call, Recase(call.self().text(), kRecasing));
}

template <Side kSide>
Value Stripped(const Invocation& call) {
  return call.self().Part(
      Strip(call.self().text(), kSide, call.OptionalString(0)));
}

template <Side kSide>
Value SplitFrom(const Invocation& call) {
  return Value::List(
      Split(call.self(), call.OptionalString(0), call.Integer(1, -1), kSide));
}

Value Lines(const Invocation& call) {
  return Value::List(SplitLines(call.self(), call.Integer(0) != 0));
}

template <Side kSide>
Value Partition(const Invocation& call) {
  const Value& self = call.self();
  const Values parts = Split(self, call.String(0), 1, kSide);
  if (parts.size() == 2) {
    return Value::Tuple({parts[0], call[0].As(self.flavor()), parts[1]});
  }
  const Value empty = self.Part(std::string_view());
  return kSide == Side::kLeft ? Value::Tuple({self, empty, empty})
                              : Value::Tuple({empty, empty, self});
}

template <Side kSide>
Value Padded(const Invocation& call) {
  const std::string_view fill = call.String(1, " ");
  if (CountCharacters(fill) != 1) Fail("the fill must be one character");
  return Result(call, Pad(call.self().text(), call.Integer(0), kSide, fill));
}

Value ZeroFilled(const Invocation& call) {
  const std::string_view text = call.self().text();
  Text out = Pad(text, call.Integer(0), Side::kLeft, "0");
  if (text.starts_with('-') || text.starts_with('+')) {
    std::swap(out[0], out[out.size() - text.size()]);
  }
  return Result(call, std::move(out));
}

// What the optional `start` and `end` of a search leave of the string.
struct Window {
  std::string_view text;
  int64_t start;
};

// Nothing if `start` is past the end, where not even "" is found.
std::optional<Window> WindowOf(const Invocation& call) {
  const Value& self = call.self();
  if (!call.has(1) && !call.has(2)) return Window{self.text(), 0};
  const int64_t length = CountCharacters(self);
  const auto place = [&](size_t index, int64_t fallback) {
    const int64_t i = call[index].is_none() ? fallback : call.Integer(index);
    return i < 0 ? std::max<int64_t>(i + length, 0) : i;
  };
  const int64_t start = place(1, 0);
  const int64_t end = std::min(place(2, length), length);
  if (start > end) return std::nullopt;
  return Window{Substring(self, start, end).text(), start};
}

template <Side kSide>
Value Position(const Invocation& call) {
  const std::string_view part = call.String(0);
  const std::optional<Window> window = WindowOf(call);
  if (!window) return Value::Integer(-1);
  const size_t at = kSide == Side::kLeft ? Find(window->text, part)
                                         : FindLast(window->text, part);
  if (at == kNotFound) return Value::Integer(-1);
  return Value::Integer(window->start +
                        CountCharacters(window->text.substr(0, at)));
}

template <Side kSide>
Value RequiredPosition(const Invocation& call) {
  Value position = Position<kSide>(call);
  if (position.integer() < 0) Fail("substring not found");
  return position;
}

Value Count(const Invocation& call) {
  const std::string_view part = call.String(0);
  const std::optional<Window> window = WindowOf(call);
  if (!window) return Value::Integer(0);
  if (part.empty()) return Value::Integer(CountCharacters(window->text) + 1);
  int64_t count = 0;
  for (size_t at = Find(window->text, part); at != kNotFound;
       at = Find(window->text, part, at + part.size())) {
    ++count;
  }
  return Value::Integer(count);
}

bool HasAffix(std::string_view text, std::string_view affix, Side side) {
  Budget::SpendOnBytes(affix.size());
  return side == Side::kLeft ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side kSide>
Value HasAnyAffix(const Invocation& call) {
  const std::optional<Window> window = WindowOf(call);
  const bool several = call[0].kind() == Value::Kind::kTuple;
  for (const Value& affix :
       several ? call[0].items() : std::span(&call[0], 1)) {
    if (!affix.is_string())
      call.WrongType("a string or a tuple of them", affix);
    Budget::Spend();
    if (window && HasAffix(window->text, affix.text(), kSide)) {
      return Value::Bool(true);
    }
  }
  return Value::Bool(false);
}

template <Side kSide>
Value WithoutAffix(const Invocation& call) {
  const std::string_view text = call.self().text();
  const std::string_view affix = call.String(0);
  if (!HasAffix(text, affix, kSide)) return call.self();
  return call.self().Part(text.substr(kSide == Side::kLeft ? affix.size() : 0,
                                      text.size() - affix.size()));
}

// A string to put into the result. Markup escapes what it takes in.
Value Insertion(const Invocation& call, const Value& value) {
  if (call.self().is_markup()) return Escape(value);
  if (!value.is_string()) call.WrongType("strings", value);
  return value;
}

Value Replaced(const Invocation& call) {
  return Result(call,
                Replace(call.self().text(), call.String(0),
                        Insertion(call, call[1]).text(), call.Integer(2, -1)));
}

Value Joined(const Invocation& call) {
  const Values items = ItemsOf(call[0]);
  Text out;
  for (const Value& item : items) {
    if (&item != items.data()) out += call.self().text();
    out += Insertion(call, item).text();
  }
  return Result(call, std::move(out));
}

Value WithTabsExpanded(const Invocation& call) {
  const int64_t size = call.Integer(0, 8);
  Budget::SpendOnCharacters(call.self().text().size());
  Text out;
  int64_t column = 0;
  for (const char byte : call.self().text()) {
    if (byte != '\t') {
      out += byte;
      if ((byte & 0xC0) != 0x80) ++column;
    } else if (size > 0) {
      AppendRepeated(" ", size - column % size, out);
    }
    if (byte == '\t' || byte == '\n' || byte == '\r') column = 0;
  }
  return Result(call, std::move(out));
}

template <bool (*kTest)(char32_t), bool kIfEmpty = false>
Value AllAre(const Invocation& call) {
  const std::string_view text = call.self().text();
  Budget::Spend(text.size() / 2);
  for (size_t offset = 0; offset < text.size();) {
    if (!kTest(NextCharacter(text, offset))) return Value::Bool(false);
  }
  return Value::Bool(kIfEmpty || !text.empty());
}

bool IsAscii(char32_t code) { return code < 0x80; }

Value IsIdentifier(const Invocation& call) {
  size_t offset = 0;
  return Value::Bool(AllAre<IsWordPart>(call).truthy() &&
                     !IsDigit(NextCharacter(call.self().text(), offset)));
}

Value IsTitle(const Invocation& call) {
  const std::string_view text = call.self().text();
  Budget::SpendOnCharacters(text.size());
  bool any_cased = false;
  bool after_cased = false;
  for (size_t offset = 0; offset < text.size();) {
    const Case own = CaseOf(NextCharacter(text, offset));
    if (own != Case::kNone && (own == Case::kLower) != after_cased) {
      return Value::Bool(false);
    }
    after_cased = own != Case::kNone;
    any_cased = any_cased || after_cased;
  }
  return Value::Bool(any_cased);
}

template <Case kCase>
Value HasCase(const Invocation& call) {
  return Value::Bool(IsAllOfCase(call.self().text(), kCase));
}

Value Format(const Invocation& call) {
  return FormatWithBraces(call.self(), call.arguments().positional,
                          call.arguments().named);
}

Value FormatMap(const Invocation& call) {
  if (!call[0].is_dict()) call.WrongType("a mapping", call[0]);
  return FormatWithBraces(call.self(), {}, call[0].dict());
}

constexpr std::string_view kSearch = "sub start? end?";

constexpr Builtin kMethods[] = {
    {"capitalize", "", Recased<Recasing::kCapitalize>},
    {"casefold", "", Recased<Recasing::kFold>},
    {"center", "width fillchar?", Padded<Side::kBoth>},
    {"count", kSearch, Count},
    {"endswith", kSearch, HasAnyAffix<Side::kRight>},
    {"expandtabs", "tabsize?", WithTabsExpanded},
    {"find", kSearch, Position<Side::kLeft>},
    {"format", "*", Format},
    {"format_map", "mapping", FormatMap},
    {"index", kSearch, RequiredPosition<Side::kLeft>},
    {"isalnum", "", AllAre<IsAlphanumeric>},
    {"isalpha", "", AllAre<IsLetter>},
    {"isascii", "", AllAre<IsAscii, true>},
    {"isdecimal", "", AllAre<IsDecimal>},
    {"isdigit", "", AllAre<IsDigit>},
    {"isidentifier", "", IsIdentifier},
    {"islower", "", HasCase<Case::kLower>},
    {"isnumeric", "", AllAre<IsNumeric>},
    {"isprintable", "", AllAre<IsPrintable, true>},
    {"isspace", "", AllAre<IsSpace>},
    {"istitle", "", IsTitle},
    {"isupper", "", HasCase<Case::kUpper>},
    {"join", "iterable", Joined},
    {"ljust", "width fillchar?", Padded<Side::kRight>},
    {"lower", "", Recased<Recasing::kLower>},
    {"lstrip", "chars?", Stripped<Side::kLeft>},
    {"partition", "sep", Partition<Side::kLeft>},
    {"removeprefix", "prefix", WithoutAffix<Side::kLeft>},
    {"removesuffix", "suffix", WithoutAffix<Side::kRight>},
    {"replace", "old new count?", Replaced},
    {"rfind", kSearch, Position<Side::kRight>},
    {"rindex", kSearch, RequiredPosition<Side::kRight>},
    {"rjust", "width fillchar?", Padded<Side::kLeft>},
    {"rpartition", "sep", Partition<Side::kRight>},
    {"rsplit", "sep? maxsplit?", SplitFrom<Side::kRight>},
    {"rstrip", "chars?", Stripped<Side::kRight>},
    {"split", "sep? maxsplit?", SplitFrom<Side::kLeft>},
    {"splitlines", "keepends?", Lines},
    {"startswith", kSearch, HasAnyAffix<Side::kLeft>},
    {"strip", "chars?", Stripped<Side::kBoth>},
    {"swapcase", "", Recased<Recasing::kSwap>},
    {"title", "", Recased<Recasing::kTitle>},
    {"upper", "", Recased<Recasing::kUpper>},
    {"zfill", "width", ZeroFilled},
};

}  // namespace

std::span<const Builtin> StringMethods() { return kMethods; }

}  // namespace quire::scheduler::jinja
