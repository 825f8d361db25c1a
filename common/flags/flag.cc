#include "common/flags/flag.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <type_traits>

#include "common/text.h"
#include "fmt/format.h"

namespace quire {
namespace {

std::optional<double> BytesInUnit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit.front());
  if (prefix == std::string_view::npos) return std::nullopt;
  const std::string_view rest = unit.substr(1);
  if (rest == "b") return std::pow(1000.0, prefix + 1);
  if (rest.empty() || rest == "i" || rest == "ib") {
    return std::pow(1024.0, prefix + 1);
  }
  return std::nullopt;
}

std::optional<int64_t> ParseSize(std::string_view text) {
  const size_t digits =
      std::min(text.find_first_not_of("0123456789."), text.size());
  const auto amount = ParseNumber<double>(text.substr(0, digits));
  const auto unit = BytesInUnit(Lowercase(Trimmed(text.substr(digits))));
  if (!amount || !unit) return std::nullopt;
  const double bytes = *amount * *unit;
  if (bytes < 1 || bytes > 0x1p60) return std::nullopt;
  return std::llround(bytes);
}

bool IsAddress(std::string_view text) {
  for (const std::string_view scheme : {"unix:", "unix-abstract:"}) {
    if (text.starts_with(scheme)) return text.size() > scheme.size();
  }
  const size_t colon = text.rfind(':');
  return colon != std::string_view::npos && colon > 0 &&
         text.find("://") == std::string_view::npos &&
         ParseNumber<uint16_t>(text.substr(colon + 1)).has_value();
}

}  // namespace

template <typename Target>
Flag NumberFlag(const NumberSpec& spec, Target* target) {
  using T = typename decltype(std::optional(*target))::value_type;
  constexpr bool kWhole = std::is_integral_v<T>;
  // Written so that NaN is out of range.
  const auto in_range = [lowest = spec.lowest,
                         highest = spec.highest](std::optional<T> value) {
    return value && static_cast<double>(*value) >= lowest &&
           static_cast<double>(*value) <= highest;
  };
  return {.name = spec.name,
          .value_name = kWhole ? "N" : "X",
          .help = spec.help,
          .expected = fmt::format("a {} from {} to {}",
                                  kWhole ? "whole number" : "number",
                                  spec.lowest, spec.highest),
          .set =
              [in_range, target](const std::string& text) {
                const std::optional<T> value = ParseNumber<T>(text);
                if (!in_range(value)) return false;
                *target = *value;
                return true;
              },
          .get =
              [in_range, target] {
                const std::optional<T> value = *target;
                return in_range(value) ? fmt::format("{}", *value) : "";
              }};
}

template Flag NumberFlag(const NumberSpec&, int*);
template Flag NumberFlag(const NumberSpec&, double*);
template Flag NumberFlag(const NumberSpec&, std::optional<int>*);
template Flag NumberFlag(const NumberSpec&, std::optional<int64_t>*);
template Flag NumberFlag(const NumberSpec&, std::optional<double>*);

Flag SwitchFlag(std::string name, std::string help, bool* target) {
  return {.name = std::move(name),
          .help = std::move(help),
          .expected = "given without a value",
          .set =
              [target](const std::string& text) {
                *target = text == "true";
                return *target;
              },
          .get = [target] { return std::string(*target ? "true" : ""); }};
}

Flag StringFlag(std::string name, std::string value_name, std::string help,
                std::string* target) {
  return {.name = std::move(name),
          .value_name = std::move(value_name),
          .help = std::move(help),
          .set =
              [target](const std::string& text) {
                *target = text;
                return true;
              },
          .get = [target] { return *target; }};
}

Flag TextFlag(std::string name, std::string value_name, std::string help,
              std::string* target) {
  return Validated(StringFlag(std::move(name), std::move(value_name),
                              std::move(help), target),
                   "some text",
                   [](const std::string& text) { return !text.empty(); });
}

Flag ListFlag(std::string name, std::string value_name, std::string help,
              std::vector<std::string>* target) {
  return {.name = std::move(name),
          .value_name = std::move(value_name),
          .help = std::move(help),
          .set =
              [target](const std::string& text) {
                target->push_back(text);
                return true;
              },
          .get = [] { return std::string(); },
          .get_all = [target] { return *target; }};
}

Flag ChoiceFlag(std::string name, std::string help,
                const std::vector<std::string>& choices, std::string* target) {
  const std::string joined = fmt::format("{}", fmt::join(choices, "|"));
  return Validated(StringFlag(std::move(name), joined, std::move(help), target),
                   "one of " + joined, [choices](const std::string& text) {
                     return std::ranges::count(choices, text) > 0;
                   });
}

Flag SizeFlag(std::string name, std::string help, int64_t* target) {
  return {
      .name = std::move(name),
      .value_name = "SIZE",
      .help = std::move(help),
      .expected = "a size above zero, such as 4GiB or 500MB",
      .set =
          [target](const std::string& text) {
            const std::optional<int64_t> bytes = ParseSize(text);
            if (bytes) *target = *bytes;
            return bytes.has_value();
          },
      .get = [target] { return *target > 0 ? std::to_string(*target) : ""; }};
}

Flag AddressFlag(std::string name, std::string help, std::string* target) {
  return Validated(
      StringFlag(std::move(name), "ADDRESS", std::move(help), target),
      "HOST:PORT or unix:PATH", IsAddress);
}

std::optional<std::pair<int, int>> ParseRange(std::string_view text, int min,
                                              int max) {
  const size_t dash = text.find('-');
  const auto first = ParseNumber<int>(text.substr(0, dash));
  const auto last = ParseNumber<int>(text.substr(dash + 1));
  if (!first || !last || *first < min || *first > *last || *last > max)
    return std::nullopt;
  return std::pair(*first, *last);
}

Flag Validated(Flag flag, std::string expected,
               std::function<bool(const std::string&)> valid) {
  flag.expected = std::move(expected);
  flag.set = [valid = std::move(valid), set = std::move(flag.set)](
                 const std::string& text) { return valid(text) && set(text); };
  return flag;
}

}  // namespace quire
