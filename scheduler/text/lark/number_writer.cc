#include "scheduler/text/lark/number_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

namespace quire::scheduler::lark {
namespace {

// Magnitudes. A fraction that must not round to an integer has 15 digits.
constexpr std::string_view kInteger = "/0|[1-9][0-9]{0,39}/";
constexpr std::string_view kDecimal = R"(/(0|[1-9][0-9]{0,14})\.[0-9]{1,24}/)";
constexpr std::string_view kFraction =
    R"(/(0|[1-9][0-9]{0,7})\.[0-9]{0,6}[1-9]/)";
// Those from 1e-99 to 1, and those from 1 up.
constexpr std::string_view kSmallScientific =
    R"(/[1-9](\.[0-9]{1,24})?[eE]-(0?[1-9]|[1-9][0-9])/)";
constexpr std::string_view kLargeScientific =
    R"(/[1-9](\.[0-9]{1,24})?[eE]\+?[12]?[0-9]{1,2}/)";
constexpr std::string_view kAnyNumber =
    R"(/-?(0|[1-9][0-9]{0,39})(\.[0-9]{1,24})?([eE][+-]?[01]?[0-9]{1,2})?/)";

constexpr Number kLargest = 1e39L;
constexpr Number kLargestMultiple = 1e15L;
constexpr Number kSmallest = 1e-20L;
constexpr Number kInfinity = Interval::kInfinity;

// The least and greatest numbers of the set that a reader can tell apart from
// its bounds.
std::pair<Number, Number> Extremes(const NumberSet& numbers) {
  const auto inward = [&](Number bound, bool inclusive) -> Number {
    if (!numbers.fractions && std::abs(bound) < 0x1p63L) {
      return inclusive ? std::ceil(bound) : std::floor(bound) + 1;
    }
    if (inclusive) return bound;
    return std::nextafter(static_cast<double>(bound), HUGE_VAL);
  };
  const Interval& interval = numbers.interval;
  return {inward(interval.min, interval.has_min),
          -inward(-interval.max, interval.has_max)};
}

// A regex of the magnitudes above `bound`, without an exponent.
std::string Above(Number bound, bool inclusive) {
  std::array<char, 80> buffer{};
  char* const begin = buffer.data();
  char* const end = begin + buffer.size();
  constexpr auto kFixed = std::chars_format::fixed;
  // A double's shortest digits round to it, so no smaller number rounds past
  // it.
  const std::string_view digits(
      begin,
      bound == std::floor(bound)
          ? std::to_chars(begin, end, std::abs(bound), kFixed, 0).ptr
          : std::to_chars(begin, end, static_cast<double>(bound), kFixed).ptr);
  const size_t point = std::min(digits.find('.'), digits.size());
  std::string regex = fmt::format("/[0-9]{{{}}}.*", point + 1);
  std::string same;
  for (size_t i = 0; i < digits.size(); ++i) {
    if (i != point && digits[i] != '9') {
      regex += fmt::format("|{}[{}-9][0-9]{{{}}}.*", same, digits[i] - '0' + 1,
                           i < point ? point - i - 1 : 0);
    }
    same += i == point ? "\\." : digits.substr(i, 1);
  }
  return fmt::format("{}|{}{}.*/", regex, same, inclusive ? "" : "[.0]*[1-9]");
}

// Adds the magnitudes from `low` to `high`, after `sign`.
void AddMagnitudes(const NumberSet& numbers, Number low, Number high,
                   std::string_view sign, std::vector<std::string>& options) {
  if (low > high || low > kLargest || high < 0) return;
  std::string plain = !numbers.fractions ? std::string(kInteger)
                      : !numbers.integers
                          ? std::string(kFraction)
                          : fmt::format("({} | {})", kInteger, kDecimal);
  if (low > 0) {
    plain += " & " + Above(std::max(low, kSmallest), /*inclusive=*/true);
  }
  if (high < 10 * kLargest) {
    plain += " & ~" + Above(high < kSmallest ? 0 : high, /*inclusive=*/false);
  }
  options.push_back(fmt::format("{}({})", sign, plain));
  if (!numbers.fractions || !numbers.integers) return;
  if (low < 1e-99L && high >= 1) {
    options.push_back(fmt::format("{}{}", sign, kSmallScientific));
  }
  if (low <= 1 && high >= 1e301L) {
    options.push_back(fmt::format("{}{}", sign, kLargeScientific));
  }
}

// Only llguidance's own compiler can write an automaton for remainders. It is
// given inclusive bounds, since it gets some exclusive ones wrong.
std::string WriteMultiples(const NumberSet& numbers, LarkWriter& writer,
                           Effort& effort) {
  // Every multiple is a whole number of these parts.
  double parts = 1;
  const Json& first = *numbers.divisors[0];
  const double step =
      first.real() != nullptr && numbers.fractions ? *first.real() : 1;
  while (parts < 1e9 && std::round(step * parts) / parts != step) parts *= 10;
  const auto inward = [&](Number bound, bool inclusive) {
    const double limit = static_cast<double>(kLargestMultiple) / parts;
    if (bound < -limit) return -limit;
    const double nearest = std::round(static_cast<double>(bound) * parts);
    const bool is_within =
        inclusive ? nearest / parts >= bound : nearest / parts > bound;
    return (nearest + (is_within ? 0 : 1)) / parts + 0.0;
  };
  const Interval& interval = numbers.interval;
  Json::Array conditions;
  for (const Json* divisor : numbers.divisors) {
    conditions.emplace_back(Json::Object{{"multipleOf", *divisor}});
  }
  const Json schema =
      Json::Object{{"x-guidance", Json::Object{{"whitespace_flexible", false}}},
                   {"type", numbers.fractions ? "number" : "integer"},
                   {"minimum", inward(interval.min, interval.has_min)},
                   {"maximum", 0 - inward(-interval.max, interval.has_max)},
                   {"allOf", std::move(conditions)}};
  return writer.Rule("%json " + schema.Dump(), effort);
}

}  // namespace

void Interval::Intersect(const Interval& other) {
  if (other.min > min || (other.min == min && !other.has_min)) {
    min = other.min;
    has_min = other.has_min;
  }
  if (other.max < max || (other.max == max && !other.has_max)) {
    max = other.max;
    has_max = other.has_max;
  }
}

bool NumberSet::IsEmpty() const {
  const auto [low, high] = Extremes(*this);
  const Number largest = divisors.empty() ? kLargest : kLargestMultiple;
  return low > high || low > largest || high < -largest ||
         (!integers && (!fractions || (low == high && low == std::floor(low))));
}

std::string WriteNumbers(const NumberSet& numbers, LarkWriter& writer,
                         Effort& effort) {
  if (!numbers.divisors.empty()) return WriteMultiples(numbers, writer, effort);
  const auto [low, high] = Extremes(numbers);
  if (numbers.integers && numbers.fractions && low == -kInfinity &&
      high == kInfinity) {
    return writer.Terminal(std::string(kAnyNumber), effort);
  }
  std::vector<std::string> options;
  AddMagnitudes(numbers, low, high, "", options);
  if (low < 0) AddMagnitudes(numbers, -high, -low, "\"-\" ", options);
  return writer.Terminal(Join(options, " | "), effort);
}

}  // namespace quire::scheduler::lark
