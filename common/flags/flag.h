// A flag as data: its name, its help, and how text goes into and comes out of
// the variable that it is bound to. That variable must outlive the flag, and
// its value when the flag is made is the default.

#ifndef QUIRE_COMMON_FLAGS_FLAG_H_
#define QUIRE_COMMON_FLAGS_FLAG_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quire {

struct Flag {
  std::string name;        // "--tp", or "MODEL" for a positional argument.
  std::string value_name;  // "N" in "--tp N". Empty for a switch.
  std::string help;
  std::string expected;  // Completes "--tp must be ...".
  // Stores a value, or returns false if it is not as expected.
  std::function<bool(const std::string&)> set;
  // The value as `set` takes it, or empty if there is none to show.
  std::function<std::string()> get;
  // Returns every value given. Set only for a flag that may be repeated.
  std::function<std::vector<std::string>()> get_all;
  bool required = false;
  std::vector<std::string> excludes;  // Flags that cannot go with this one.

  bool positional() const { return !name.starts_with('-'); }
};

using FlagList = std::vector<Flag>;

// Describes a flag that takes a number from `lowest` to `highest`. A default
// outside that range means "not given", as an empty optional does.
struct NumberSpec {
  std::string name;
  std::string help;
  double lowest = 0;
  double highest = 0;
};

// `Target` is int or double, or an optional int, int64_t or double.
template <typename Target>
Flag NumberFlag(const NumberSpec& spec, Target* target);

Flag SwitchFlag(std::string name, std::string help, bool* target);

// Both flags take any text, but only a StringFlag takes an empty one.
Flag StringFlag(std::string name, std::string value_name, std::string help,
                std::string* target);
Flag TextFlag(std::string name, std::string value_name, std::string help,
              std::string* target);

// A flag that may be repeated, and collects its values.
Flag ListFlag(std::string name, std::string value_name, std::string help,
              std::vector<std::string>* target);

Flag ChoiceFlag(std::string name, std::string help,
                const std::vector<std::string>& choices, std::string* target);

// A size in bytes, such as "4GiB", "1.5G" (powers of 1024), "500MB" (of 1000)
// or "4096".
Flag SizeFlag(std::string name, std::string help, int64_t* target);

// An address: HOST:PORT or unix:PATH.
Flag AddressFlag(std::string name, std::string help, std::string* target);

// Parses "A-B", or "N" as N-N. Returns nothing unless `min` <= A <= B <= `max`.
std::optional<std::pair<int, int>> ParseRange(std::string_view text, int min,
                                              int max);

// Returns `flag`, changed to refuse a value that is not `valid`.
Flag Validated(Flag flag, std::string expected,
               std::function<bool(const std::string&)> valid);

inline Flag Required(Flag flag) {
  flag.required = true;
  return flag;
}

inline Flag Excluding(std::string other, Flag flag) {
  flag.excludes.push_back(std::move(other));
  return flag;
}

}  // namespace quire

#endif  // QUIRE_COMMON_FLAGS_FLAG_H_
