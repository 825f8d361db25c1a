#include "scheduler/text/jinja/format_spec.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "common/utf8.h"
#include "scheduler/text/jinja/characters.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/printing.h"
#include "scheduler/text/jinja/strings.h"

namespace quire::scheduler::jinja {
namespace {

constexpr int64_t kMaxDigits = 500;

// `prefix` is a number's sign and base, which "=" puts the fill after.
void AppendAligned(std::string_view prefix, std::string_view body, char align,
                   const FormatSpec& spec, Text& out) {
  const std::string_view fill = !spec.fill.empty() ? spec.fill
                                : spec.zero_fill   ? "0"
                                                   : " ";
  const int64_t room = spec.width - std::ssize(prefix) - CountCharacters(body);
  const int64_t left = align == '<' ? 0 : align == '^' ? room / 2 : room;
  if (align == '=') out += prefix;
  AppendRepeated(fill, left, out);
  if (align != '=') out += prefix;
  out += body;
  AppendRepeated(fill, room - left, out);
}

// Separates the first `digits` characters of `body` into groups, adding zeros
// until it has `width`.
void Group(std::string& body, size_t digits, size_t group, char separator,
           int64_t width) {
  std::string reversed(body.rbegin(), body.rend() - digits);
  for (size_t i = 0; i < digits || std::ssize(reversed) < width; ++i) {
    Budget::Spend();
    if (i > 0 && i % group == 0) reversed += separator;
    reversed += i < digits ? body[digits - 1 - i] : '0';
  }
  body.assign(reversed.rbegin(), reversed.rend());
}

void AppendNumber(bool negative, std::string_view base, std::string body,
                  const FormatSpec& spec, Text& out) {
  std::string prefix;
  if (negative || spec.sign == '+' || spec.sign == ' ') {
    prefix += negative ? '-' : spec.sign;
  }
  prefix += base;
  const char align = spec.align != 0 ? spec.align : spec.zero_fill ? '=' : '>';
  const bool decimal = std::string_view("boxX").find(spec.type) == kNotFound;
  const size_t digits =
      decimal ? std::min(body.find_first_not_of("0123456789"), body.size())
              : body.size();
  if (spec.grouping != 0 && digits > 0) {
    const bool zeros =
        align == '=' && (spec.fill.empty() ? spec.zero_fill : spec.fill == "0");
    Group(body, digits, decimal ? 3 : 4, spec.grouping,
          zeros ? spec.width - std::ssize(prefix) : 0);
  }
  AppendAligned(prefix, body, align, spec, out);
}

void CheckDigits(int64_t precision) {
  if (precision > kMaxDigits) {
    Fail("a precision above {} is not supported", kMaxDigits);
  }
}

// `type` is one of "eEfFgG".
std::string Print(double number, char type, int64_t precision, bool alternate) {
  std::array<char, 2 * kMaxDigits> digits{};
  const std::string format = std::string(alternate ? "%#.*" : "%.*") + type;
  const int size = std::snprintf(digits.data(), digits.size(), format.c_str(),
                                 static_cast<int>(precision), number);
  Budget::Spend(10 + size);
  return digits.data();
}

// With no type, a float never looks like an integer.
std::string PrintWithoutType(double number, const FormatSpec& spec) {
  if (spec.precision < 0 || !std::isfinite(number)) return FloatRepr(number);
  std::string text = Print(number, 'g', spec.precision, spec.alternate);
  if (text.find_first_of(".e") != std::string::npos) return text;
  if (std::ssize(text) < spec.precision) return text + ".0";
  text = Print(number, 'e', std::ssize(text) - 1, /*alternate=*/false);
  const size_t exponent = text.find('e');
  const size_t end = text.find_last_not_of(".0", exponent - 1);
  return text.substr(0, end == std::string::npos ? 1 : end + 1) +
         text.substr(exponent);
}

[[noreturn]] void FailOnType(const FormatSpec& spec, std::string_view of) {
  Fail("the format code '{}' is not one for {}", spec.type, of);
}

}  // namespace

FormatSpec FormatSpec::Parse(std::string_view text) {
  constexpr std::string_view kAlignments = "<>^=";
  const std::string_view whole = text;
  FormatSpec spec;
  if (const size_t size = text.empty() ? 0 : CharacterSize(text[0]);
      size < text.size() && kAlignments.find(text[size]) != kNotFound) {
    spec.fill = text.substr(0, size);
    text.remove_prefix(size);
  }
  spec.align = TakeOneOf(text, kAlignments);
  spec.sign = TakeOneOf(text, "+- ");
  spec.alternate = TakeOneOf(text, "#") != 0;
  spec.zero_fill = TakeOneOf(text, "0") != 0;
  spec.width = std::max<int64_t>(TakeCount(text), 0);
  spec.grouping = TakeOneOf(text, ",_");
  const bool has_point = TakeOneOf(text, ".") != 0;
  if (has_point) spec.precision = TakeCount(text);
  spec.type = TakeOneOf(text, "bcdeEfFgGnosxX%");
  if (!text.empty() || (has_point && spec.precision < 0)) {
    Fail("the format '{}' is invalid or not supported", whole);
  }
  return spec;
}

char TakeOneOf(std::string_view& text, std::string_view choices) {
  if (text.empty() || choices.find(text[0]) == kNotFound) return 0;
  const char taken = text[0];
  text.remove_prefix(1);
  return taken;
}

int64_t TakeCount(std::string_view& text) {
  int64_t count = -1;
  while (const char digit = TakeOneOf(text, "0123456789")) {
    count = 10 * std::max<int64_t>(count, 0) + (digit - '0');
    if (count > INT32_MAX) Fail("a number in the format is too big");
  }
  return count;
}

void AppendFormattedText(const Value& string, const FormatSpec& spec,
                         Text& out) {
  if (spec.type != 0 && spec.type != 's') FailOnType(spec, "a string");
  if (spec.sign != 0 || spec.alternate || spec.grouping != 0 ||
      spec.align == '=') {
    Fail("the format is for a number, not a string");
  }
  const Value shown =
      spec.precision < 0 ? string : Substring(string, 0, spec.precision);
  AppendAligned("", shown.text(), spec.align != 0 ? spec.align : '<', spec,
                out);
}

void AppendFormattedInteger(int64_t number, const FormatSpec& spec, Text& out) {
  if (spec.type == 'c') {
    if (number < 0 || number > 0x10FFFF ||
        (number >= 0xD800 && number < 0xE000)) {
      Fail("{} is not the code of a character", number);
    }
    Text character;
    AppendCharacter(number, character);
    return AppendAligned("", character, spec.align != 0 ? spec.align : '>',
                         spec, out);
  }
  if (spec.type == 's') FailOnType(spec, "an integer");
  CheckDigits(spec.precision);
  const int base = spec.type == 'b'                       ? 2
                   : spec.type == 'o'                     ? 8
                   : spec.type == 'x' || spec.type == 'X' ? 16
                                                          : 10;
  if (base != 10 && spec.grouping == ',') FailOnType(spec, "commas");
  const auto bits = static_cast<uint64_t>(number);
  std::array<char, 64> buffer{};
  const char* end = std::to_chars(buffer.begin(), buffer.end(),
                                  number < 0 ? -bits : bits, base)
                        .ptr;
  Text digits = Pad({buffer.data(), end}, spec.precision, Side::kLeft, "0");
  if (spec.type == 'X') digits = Recase(digits, Recasing::kUpper);
  const std::array<char, 2> mark = {'0', spec.type};
  AppendNumber(number < 0,
               {mark.data(), spec.alternate && base != 10 ? 2U : 0U},
               std::string(digits), spec, out);
}

void AppendFormattedFloat(double number, const FormatSpec& spec, Text& out) {
  if (std::string_view("bcdosxX").find(spec.type) != kNotFound) {
    FailOnType(spec, "a float");
  }
  CheckDigits(spec.precision);
  const int64_t precision = spec.precision < 0 ? 6 : spec.precision;
  const double size = std::fabs(number);
  std::string body;
  if (spec.type == 0) {
    body = PrintWithoutType(size, spec);
  } else if (spec.type == '%') {
    body = Print(100 * size, 'f', precision, spec.alternate) + '%';
  } else {
    body = Print(size, spec.type == 'n' ? 'g' : spec.type, precision,
                 spec.alternate);
  }
  AppendNumber(std::signbit(number) && !std::isnan(number), "", std::move(body),
               spec, out);
}

}  // namespace quire::scheduler::jinja
