#include "scheduler/text/jinja/json_writer.h"

#include <cmath>

#include "common/utf8.h"
#include "scheduler/text/jinja/builtins.h"
#include "scheduler/text/jinja/comparison.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/printing.h"
#include "scheduler/text/jinja/strings.h"

namespace quire::scheduler::jinja {
namespace {

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void Write(const Value& value, int level) {
    Budget::Spend();
    if (value.is_string()) {
      WriteString(value.text());
    } else if (value.is_list_or_tuple()) {
      WriteItems(value.items(), /*pairs=*/false, level);
    } else if (value.is_dict()) {
      Values pairs = PairsOf(value);
      if (style_.sort_keys) pairs = SortedBy(pairs, pairs, /*reverse=*/false);
      WriteItems(pairs, /*pairs=*/true, level);
    } else {
      WriteScalar(value);
    }
  }

 private:
  void WriteScalar(const Value& value) {
    if (value.is_none()) {
      out_ += "null";
    } else if (value.kind() == Value::Kind::kBool) {
      out_ += value.truthy() ? "true" : "false";
    } else if (value.is_float() && !std::isfinite(value.real())) {
      out_ += std::isnan(value.real()) ? "NaN"
              : value.real() > 0       ? "Infinity"
                                       : "-Infinity";
    } else if (value.is_number()) {
      AppendRepr(value, out_);
    } else {
      value.RequireDefined();
      Fail("'{}' cannot be written as JSON", value.type_name());
    }
  }

  void WriteCodeUnit(uint32_t unit) {
    Budget::Spend();
    out_ += fmt::format("\\u{:04x}", unit);
  }

  void WriteString(std::string_view text) {
    constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
    constexpr std::string_view kLetters = "\"\\bfnrt";
    Budget::SpendOnCharacters(text.size());
    out_ += '"';
    for (size_t end = 0; end < text.size();) {
      const size_t begin = end;
      const char32_t code = NextCharacter(text, end);
      if (code >= ' ' && code != '"' && code != '\\' &&
          (code < 0x7F || !style_.ensure_ascii)) {
        out_ += text.substr(begin, end - begin);
      } else if (const size_t i = kSpecial.find(text[begin]); i != kNotFound) {
        out_ += {'\\', kLetters[i]};
      } else if (code < 0x10000) {
        WriteCodeUnit(code);
      } else {
        WriteCodeUnit(0xD800 | (code - 0x10000) >> 10);
        WriteCodeUnit(0xDC00 | (code & 0x3FF));
      }
    }
    out_ += '"';
  }

  void WriteKey(const Value& key) {
    if (key.is_string()) {
      WriteString(key.text());
    } else {
      out_ += '"';
      WriteScalar(key);
      out_ += '"';
    }
    out_ += style_.key_separator;
  }

  void WriteItems(std::span<const Value> items, bool pairs, int level) {
    out_ += pairs ? '{' : '[';
    for (const Value& item : items) {
      if (&item != items.data()) out_ += style_.item_separator;
      StartLine(level + 1);
      if (pairs) WriteKey(item.items()[0]);
      Write(pairs ? item.items()[1] : item, level + 1);
    }
    if (!items.empty()) StartLine(level);
    out_ += pairs ? '}' : ']';
  }

  void StartLine(int level) {
    if (!style_.indent) return;
    out_ += '\n';
    AppendRepeated(*style_.indent, level, out_);
  }

  const JsonStyle& style_;
  Text& out_;
};

}  // namespace

Value ToJson(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(style, out).Write(value, 0);
  return Value::String(std::move(out));
}

}  // namespace quire::scheduler::jinja
