// The filters that give text.

#include "common/utf8.h"
#include "scheduler/text/jinja/access.h"
#include "scheduler/text/jinja/builtins.h"
#include "scheduler/text/jinja/characters.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/formatting.h"
#include "scheduler/text/jinja/json_writer.h"
#include "scheduler/text/jinja/operators.h"
#include "scheduler/text/jinja/printing.h"
#include "scheduler/text/jinja/strings.h"
#include "scheduler/text/jinja/word_wrap.h"

namespace quire::scheduler::jinja {
namespace {

using Flavor = Value::Flavor;

// For filters that do not turn other values into strings.
const Value& StringOf(const Invocation& call) {
  if (!call.self().is_string()) call.WrongType("a string", call.self());
  return call.self();
}

// A string, or a number of spaces.
Value Indentation(const Value& width) {
  return width.is_string()
             ? width
             : Apply(Operator::kMultiply, Value::Borrowed(" "), width);
}

Value Stringified(const Invocation& call) { return ToString(call.self()); }

Value Safe(const Invocation& call) {
  return ToString(call.self()).As(Flavor::kMarkup);
}

Value Escaped(const Invocation& call) { return Escape(call.self()); }

Value ForceEscaped(const Invocation& call) {
  return Escape(ToString(call.self()).As(Flavor::kPlain));
}

template <Recasing kRecasing>
Value Recased(const Invocation& call) {
  const Value string = ToString(call.self());
  return Value::String(Recase(string.text(), kRecasing)).As(string.flavor());
}

// Unlike str.title, which starts a word after anything but a letter.
Value Titled(const Invocation& call) {
  const Value string = ToString(call.self());
  const std::string_view text = string.text();
  const auto separates = [](char32_t code) {
    return IsSpace(code) || std::u32string_view(U"-({[<").find(code) !=
                                std::u32string_view::npos;
  };
  Text out;
  for (size_t begin = 0; begin < text.size();) {
    size_t second = begin;
    const bool between_words = separates(NextCharacter(text, second));
    size_t end = second;
    for (size_t next = end;
         next < text.size() &&
         separates(NextCharacter(text, next)) == between_words;) {
      end = next;
    }
    out += Recase(text.substr(begin, second - begin), Recasing::kUpper);
    out += Recase(text.substr(second, end - second), Recasing::kLower);
    begin = end;
  }
  return Value::String(std::move(out));
}

Value Trimmed(const Invocation& call) {
  const Value string = ToString(call.self());
  return string.Part(Strip(string.text(), Side::kBoth, call.OptionalString(0)));
}

Value Centered(const Invocation& call) {
  const Value string = ToString(call.self());
  return Value::String(
             Pad(string.text(), call.Integer(0, 80), Side::kBoth, " "))
      .As(string.flavor());
}

Value Replaced(const Invocation& call) {
  return Value::String(Replace(
      ToString(call.self()).text(), ToString(call[0]).text(),
      ToString(call[1]).text(), call[2].is_none() ? -1 : call.Integer(2)));
}

Value Formatted(const Invocation& call) {
  const auto& [positional, named] = call.arguments();
  const Value format = ToString(call.self());
  if (named.entries().empty()) {
    return FormatWithPercent(format, Value::Tuple(positional));
  }
  if (!positional.empty()) {
    Fail("format takes arguments with names or without, but not both");
  }
  return FormatWithPercent(format, Value::Of(named.Copy()));
}

Value Indented(const Invocation& call) {
  const Value indentation =
      Indentation(call.has(0) ? call[0] : Value::Integer(4));
  const Values lines =
      SplitLines(Value::Concatenate(StringOf(call), Value::Borrowed("\n")),
                 /*keep_ends=*/false);
  Text out;
  for (const Value& line : lines) {
    const bool first = &line == lines.data();
    if (!first) out += '\n';
    if (first ? call.Flag(1) : call.Flag(2) || line.truthy()) {
      out += indentation.text();
    }
    out += line.text();
  }
  return Value::String(std::move(out)).As(call.self().flavor());
}

Value Truncated(const Invocation& call) {
  const int64_t length = call.Integer(0, 255);
  const Value end = call.has(2) ? call[2] : Value::Borrowed("...");
  const int64_t leeway = call[3].is_none() ? 5 : call.Integer(3);
  if (length < Length(end) || leeway < 0) {
    Fail("truncate needs room for its ending, and no negative leeway");
  }
  if (Length(call.self()) - length <= leeway) return call.self();
  Value kept = Substring(StringOf(call), 0, length - Length(end));
  if (!call.Flag(1)) {
    kept = kept.Part(kept.text().substr(0, FindLast(kept.text(), " ")));
  }
  return Apply(Operator::kAdd, kept, end);
}

Value Wrapped(const Invocation& call) {
  const WrapStyle style{.width = call.Integer(0, 79),
                        .break_long_words = call.Flag(1, true),
                        .break_on_hyphens = call.Flag(3, true)};
  const std::string_view newline = call.OptionalString(2).value_or("\n");
  const Values paragraphs = SplitLines(StringOf(call), /*keep_ends=*/false);
  Text out;
  for (const Value& paragraph : paragraphs) {
    if (&paragraph != paragraphs.data()) out += newline;
    const Values lines = WrapWords(paragraph, style);
    for (const Value& line : lines) {
      if (&line != lines.data()) out += newline;
      out += line.text();
    }
  }
  return Value::String(std::move(out));
}

Value WordCount(const Invocation& call) {
  const Value string = ToString(call.self());
  Budget::Spend(string.text().size() / 2);
  int64_t count = 0;
  bool in_word = false;
  for (size_t offset = 0; offset < string.text().size();) {
    const bool word_part = IsWordPart(NextCharacter(string.text(), offset));
    if (word_part && !in_word) ++count;
    in_word = word_part;
  }
  return Value::Integer(count);
}

void AppendUrlQuoted(const Value& value, bool in_query, Text& out) {
  const Value string = ToString(value);
  Budget::Spend(string.text().size());
  for (const char byte : string.text()) {
    const auto code = static_cast<unsigned char>(byte);
    if ((code < 0x80 && IsWordPart(code)) || byte == '.' || byte == '-' ||
        byte == '~' || (byte == '/' && !in_query)) {
      out += byte;
    } else {
      out += byte == ' ' && in_query ? "+" : fmt::format("%{:02X}", code);
    }
  }
}

Value UrlEncoded(const Invocation& call) {
  const Value& self = call.self();
  Text out;
  if (self.is_string() || !IsIterable(self)) {
    AppendUrlQuoted(self, /*in_query=*/false, out);
    return Value::String(std::move(out));
  }
  for (const Value& item : self.is_dict() ? PairsOf(self) : ItemsOf(self)) {
    const Values pair = Unpack(item, 2);
    if (!out.empty()) out += '&';
    AppendUrlQuoted(pair[0], /*in_query=*/true, out);
    out += '=';
    AppendUrlQuoted(pair[1], /*in_query=*/true, out);
  }
  return Value::String(std::move(out));
}

Value XmlAttributes(const Invocation& call) {
  Text out;
  for (const Value& pair : PairsOf(call.self())) {
    const Value& name = pair.items()[0];
    const Value& value = pair.items()[1];
    if (value.is_none() || value.is_undefined()) continue;
    if (!name.is_string() ||
        name.text().find_first_of(" \t\n\v\f\r/>=") != kNotFound) {
      Fail("{} cannot name an attribute", Repr(name).text());
    }
    if (!out.empty() || call.Flag(0, true)) out += ' ';
    out.append(Escape(name).text()).append("=\"");
    out.append(Escape(value).text()).append("\"");
  }
  return Value::String(std::move(out));
}

Value AsJson(const Invocation& call) {
  JsonStyle style{.ensure_ascii = call.Flag(0), .sort_keys = call.Flag(3)};
  // Python's json.dumps does not check `indent` when the value is a string.
  const bool indented = !call[1].is_none() && !call.self().is_string();
  const Value indentation = indented ? Indentation(call[1]) : Value();
  if (indented) {
    style.indent = indentation.text();
    style.item_separator = ",";
  }
  const Values separators = call[2].is_none() ? Values() : Unpack(call[2], 2);
  for (const Value& separator : separators) {
    if (!separator.is_string())
      call.WrongType("strings as separators", separator);
  }
  if (!separators.empty()) {
    style.item_separator = separators[0].text();
    style.key_separator = separators[1].text();
  }
  return ToJson(call.self(), style);
}

constexpr Builtin kFilters[] = {
    {"capitalize", "", Recased<Recasing::kCapitalize>},
    {"center", "width?", Centered},
    {"e", "", Escaped},
    {"escape", "", Escaped},
    {"forceescape", "", ForceEscaped},
    {"format", "*", Formatted},
    {"indent", "width? first? blank?", Indented},
    {"lower", "", Recased<Recasing::kLower>},
    {"replace", "old new count?", Replaced},
    {"safe", "", Safe},
    {"string", "", Stringified},
    {"title", "", Titled},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", AsJson},
    {"trim", "chars?", Trimmed},
    {"truncate", "length? killwords? end? leeway?", Truncated},
    {"upper", "", Recased<Recasing::kUpper>},
    {"urlencode", "", UrlEncoded},
    {"wordcount", "", WordCount},
    {"wordwrap", "width? break_long_words? wrapstring? break_on_hyphens?",
     Wrapped},
    {"xmlattr", "autospace?", XmlAttributes},
};

}  // namespace

std::span<const Builtin> TextFilters() { return kFilters; }

}  // namespace quire::scheduler::jinja
