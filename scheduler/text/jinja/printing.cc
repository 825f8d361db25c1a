#include "scheduler/text/jinja/printing.h"

#include <cmath>

#include "common/utf8.h"
#include "fmt/core.h"
#include "scheduler/text/jinja/characters.h"
#include "scheduler/text/jinja/object.h"

namespace quire::scheduler::jinja {
namespace {

using Kind = Value::Kind;

void AppendQuoted(std::string_view text, Text& out) {
  Budget::SpendOnCharacters(text.size());
  const bool has_single = text.find('\'') != std::string_view::npos;
  const bool has_double = text.find('"') != std::string_view::npos;
  const char quote = has_single && !has_double ? '"' : '\'';
  out += quote;
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    const char32_t code = NextCharacter(text, end);
    if (text[begin] == quote || code == '\\') out += '\\';
    if (IsPrintable(code)) {
      out += text.substr(begin, end - begin);
    } else if (code == '\n' || code == '\r' || code == '\t') {
      out += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else {
      Budget::Spend();
      out += EscapeOf(code);
    }
  }
  out += quote;
}

void AppendItems(std::span<const Value> items, std::string_view open,
                 std::string_view close, Text& out) {
  out += open;
  for (const Value& item : items) {
    if (&item != items.data()) out += ", ";
    AppendRepr(item, out);
  }
  out += close;
}

}  // namespace

void AppendString(const Value& value, Text& out) {
  if (value.is_string()) {
    out += value.text();
  } else if (!value.is_undefined()) {
    AppendRepr(value, out);
  }
}

Value ToString(const Value& value) {
  if (value.is_string()) return value;
  return value.is_undefined() ? Value::Borrowed("") : Repr(value);
}

void AppendRepr(const Value& value, Text& out) {
  const Budget::Level level;  // Namespaces may lead to each other without end.
  switch (value.kind()) {
    case Kind::kUndefined:
      out += "Undefined";
      return;
    case Kind::kNone:
      out += "None";
      return;
    case Kind::kBool:
      out += value.truthy() ? "True" : "False";
      return;
    case Kind::kInteger:
      out += std::to_string(value.integer());
      return;
    case Kind::kBigInteger:
      out += value.text();
      return;
    case Kind::kFloat:
      out += FloatRepr(value.real());
      return;
    case Kind::kString:
      if (value.is_markup()) out += "Markup(";
      AppendQuoted(value.text(), out);
      if (value.is_markup()) out += ')';
      return;
    case Kind::kList:
      return AppendItems(value.items(), "[", "]", out);
    case Kind::kTuple:
      return AppendItems(value.items(), "(",
                         value.items().size() == 1 ? ",)" : ")", out);
    case Kind::kRange:
      out += value.range_spelling();
      return;
    case Kind::kView:
      out += value.type_name();
      return AppendItems(value.items(), "([", "])", out);
    case Kind::kDict:
      return AppendRepr(value.dict(), out);
    case Kind::kObject:
      return value.object()->AppendRepr(out);
  }
}

void AppendRepr(const Dict& dict, Text& out) {
  out += '{';
  // By position: printing a loop can run code that adds to a namespace.
  for (size_t i = 0; i < dict.entries().size(); ++i) {
    const Dict::Entry entry = dict.entries()[i];
    if (i > 0) out += ", ";
    AppendRepr(entry.key, out);
    out += ": ";
    AppendRepr(entry.value, out);
  }
  out += '}';
}

Value Repr(const Value& value) {
  Text out;
  AppendRepr(value, out);
  return Value::String(std::move(out));
}

std::string FloatRepr(double number) {
  Budget::Spend(2);
  if (std::isnan(number)) return "nan";
  // The library changes to an exponent where Python does.
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string EscapeOf(char32_t code) {
  const auto number = static_cast<uint32_t>(code);
  if (code <= 0xFF) return fmt::format("\\x{:02x}", number);
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", number);
  return fmt::format("\\U{:08x}", number);
}

}  // namespace quire::scheduler::jinja
