#include "scheduler/text/jinja/formatting.h"

#include <algorithm>

#include "common/utf8.h"
#include "scheduler/text/jinja/access.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/format_spec.h"
#include "scheduler/text/jinja/operators.h"
#include "scheduler/text/jinja/printing.h"
#include "scheduler/text/jinja/strings.h"

namespace quire::scheduler::jinja {
namespace {

bool Take(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

// Removes and gives what comes before the first of `stops`, or else all.
std::string_view TakeUntil(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

bool IsOneOf(char letter, std::string_view letters) {
  return letters.find(letter) != kNotFound;
}

// str(), repr() or ascii(), by its first letter.
Value Convert(const Value& value, char conversion) {
  if (conversion == 's') return ToString(value);
  Value repr = Repr(value);
  if (conversion == 'r') return repr;
  Text out;
  for (size_t offset = 0; offset < repr.text().size();) {
    Budget::Spend();
    const char32_t code = NextCharacter(repr.text(), offset);
    out +=
        code < 0x80 ? std::string(1, static_cast<char>(code)) : EscapeOf(code);
  }
  return Value::String(std::move(out));
}

[[noreturn]] void FailOnFormat(const Value& format) {
  Fail("the format '{}' is invalid", format.text());
}

void CheckFormat(const Value& format) {
  if (format.is_markup()) Fail("formatting with markup is not supported");
  Budget::SpendOnCharacters(format.text().size());
}

class PercentFormatter {
 public:
  PercentFormatter(const Value& format, const Value& arguments)
      : format_(format),
        arguments_(arguments),
        rest_(format.text()),
        unused_(arguments.kind() == Value::Kind::kTuple
                    ? arguments.items()
                    : std::span(&arguments, 1)) {}

  Value Run() {
    for (out_ += TakeUntil(rest_, "%"); Take(rest_, '%');
         out_ += TakeUntil(rest_, "%")) {
      Budget::Spend(2);
      if (Take(rest_, '%')) {
        out_ += '%';
      } else {
        AppendField();
      }
    }
    // Python allows an unused argument if it is a mapping, by which it means
    // any subscriptable value but a tuple or a string.
    const Value::Kind kind = arguments_.kind();
    if (!unused_.empty() && !arguments_.is_dict() &&
        !arguments_.is_undefined() && kind != Value::Kind::kList &&
        kind != Value::Kind::kRange) {
      Fail("the format does not use all its arguments");
    }
    return Value::String(std::move(out_));
  }

 private:
  const Value& NextArgument() {
    if (unused_.empty()) Fail("the format has too few arguments");
    const Value& argument = unused_.front();
    unused_ = unused_.subspan(1);
    return argument;
  }

  void SelectByKey() {
    const Value key = format_.Part(TakeUntil(rest_, ")"));
    const Value* found =
        arguments_.is_dict() ? arguments_.dict().Find(key) : nullptr;
    if (!Take(rest_, ')') || found == nullptr) {
      Fail("the format has no argument '{}'", key.text());
    }
    unused_ = {found, 1};
  }

  // Digits, or a star for the next argument.
  int64_t TakeSize() {
    if (!Take(rest_, '*')) return std::max<int64_t>(TakeCount(rest_), 0);
    const Value& size = NextArgument();
    if (!size.is_integer()) Fail("* in a format needs an integer");
    return std::clamp<int64_t>(size.integer(), INT32_MIN, INT32_MAX);
  }

  FormatSpec TakeSpec() {
    FormatSpec spec{.align = '>'};
    while (const char flag = TakeOneOf(rest_, "-+ #0")) {
      if (flag == '-') spec.align = '<';
      if (flag == '+' || (flag == ' ' && spec.sign == 0)) spec.sign = flag;
      if (flag == '#') spec.alternate = true;
      if (flag == '0') spec.zero_fill = true;
    }
    spec.width = TakeSize();
    if (spec.width < 0) spec.align = '<';
    spec.width = std::abs(spec.width);
    if (spec.align == '<') spec.zero_fill = false;
    if (spec.zero_fill) spec.align = '=';
    if (Take(rest_, '.')) spec.precision = std::max<int64_t>(TakeSize(), 0);
    TakeOneOf(rest_, "hlL");
    spec.type = TakeOneOf(rest_, "sracdiuoxXeEfFgG");
    if (spec.type == 0) FailOnFormat(format_);
    return spec;
  }

  void AppendField() {
    if (Take(rest_, '(')) SelectByKey();
    const FormatSpec spec = TakeSpec();
    const Value& value = NextArgument();
    FormatSpec plain{.align = spec.align == '<' ? '<' : '>',
                     .width = spec.width};
    if (IsOneOf(spec.type, "sra")) {
      plain.precision = spec.precision;
      return AppendFormattedText(Convert(value, spec.type), plain, out_);
    }
    if (spec.type == 'c' && value.is_string() && Length(value) == 1) {
      return AppendFormattedText(value, plain, out_);
    }
    if (value.is_number() && IsOneOf(spec.type, "eEfFgG")) {
      return AppendFormattedFloat(value.real(), spec, out_);
    }
    if (value.is_integer()) {
      plain.type = 'c';
      return AppendFormattedInteger(value.integer(),
                                    spec.type == 'c' ? plain : spec, out_);
    }
    if (value.is_number() && IsOneOf(spec.type, "diu")) {
      return AppendFormattedInteger(ToInteger(value.real()), spec, out_);
    }
    value.RequireDefined();
    Fail("%{} cannot format '{}'", spec.type, value.type_name());
  }

  const Value& format_;
  const Value& arguments_;
  std::string_view rest_;
  std::span<const Value> unused_;
  Text out_;
};

class BraceFormatter {
 public:
  BraceFormatter(const Value& format, std::span<const Value> positional,
                 const Dict& named)
      : format_(format), positional_(positional), named_(named) {}

  // A field's spec may have fields of its own, but theirs may not.
  Text Expand(std::string_view text, int levels_left = 2) {
    Text out;
    for (out += TakeUntil(text, "{}"); !text.empty();
         out += TakeUntil(text, "{}")) {
      Budget::Spend(2);
      const char brace = text[0];
      text.remove_prefix(1);
      if (Take(text, brace)) {
        out += brace;
        continue;
      }
      if (brace == '}' || levels_left == 0) FailOnFormat(format_);
      AppendField(TakeField(text), levels_left - 1, out);
    }
    return out;
  }

 private:
  // Up to the brace that closes it, which is removed too.
  std::string_view TakeField(std::string_view& text) const {
    size_t open = 1;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '{') ++open;
      if (text[i] != '}' || --open > 0) continue;
      const std::string_view field = text.substr(0, i);
      text.remove_prefix(i + 1);
      return field;
    }
    FailOnFormat(format_);
  }

  Value KeyOf(std::string_view name) const {
    std::string_view rest = name;
    const int64_t index = TakeCount(rest);
    return index >= 0 && rest.empty() ? Value::Integer(index)
                                      : format_.Part(name);
  }

  Value Argument(std::string_view name) {
    const Value key = name.empty() ? Value::Integer(next_++) : KeyOf(name);
    if (!name.empty() && key.is_integer()) numbered_ = true;
    if (numbered_ && next_ > 0) FailOnFormat(format_);
    if (key.is_integer() && key.integer() < std::ssize(positional_)) {
      return positional_[key.integer()];
    }
    const Value* found = key.is_string() ? named_.Find(key) : nullptr;
    if (found == nullptr) {
      Fail("the format has no argument '{}'", ToString(key).text());
    }
    return *found;
  }

  void AppendField(std::string_view field, int levels_left, Text& out) {
    constexpr std::string_view kAfterName = ".[!:";
    Value value = Argument(TakeUntil(field, kAfterName));
    while (field.starts_with('.') || field.starts_with('[')) {
      if (Take(field, '.')) {
        value = GetAttribute(value, format_.Part(TakeUntil(field, kAfterName)));
      } else if (Take(field, '[')) {
        value = GetItem(value, KeyOf(TakeUntil(field, "]")));
        if (!Take(field, ']')) FailOnFormat(format_);
      }
    }
    if (Take(field, '!')) {
      const char conversion = TakeOneOf(field, "sra");
      if (conversion == 0) FailOnFormat(format_);
      value = Convert(value, conversion);
    }
    if (!field.empty() && !Take(field, ':')) FailOnFormat(format_);
    AppendWithSpec(value, Expand(field, levels_left), out);
  }

  static void AppendWithSpec(const Value& value, std::string_view text,
                             Text& out) {
    if (text.empty()) return AppendString(value, out);
    const FormatSpec spec = FormatSpec::Parse(text);
    if (value.is_string()) return AppendFormattedText(value, spec, out);
    const bool as_float = IsOneOf(spec.type, "eEfFgG%");
    if (value.is_float() || (value.is_number() && as_float)) {
      return AppendFormattedFloat(value.real(), spec, out);
    }
    if (!value.is_integer() || spec.precision >= 0) {
      Fail("the format '{}' is not one for '{}'", text, value.type_name());
    }
    AppendFormattedInteger(value.integer(), spec, out);
  }

  const Value& format_;
  std::span<const Value> positional_;
  const Dict& named_;
  int64_t next_ = 0;
  bool numbered_ = false;
};

}  // namespace

Value FormatWithPercent(const Value& format, const Value& arguments) {
  CheckFormat(format);
  return PercentFormatter(format, arguments).Run();
}

Value FormatWithBraces(const Value& format, std::span<const Value> positional,
                       const Dict& named) {
  CheckFormat(format);
  return Value::String(
      BraceFormatter(format, positional, named).Expand(format.text()));
}

}  // namespace quire::scheduler::jinja
