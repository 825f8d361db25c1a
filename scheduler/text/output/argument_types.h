// What a tool's schema says about the types of its arguments, for formats that
// write a string without quotes.

#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_ARGUMENT_TYPES_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_ARGUMENT_TYPES_H_

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "common/json/tree.h"

namespace quire::scheduler {

// A set of the bits below.
using TypeSet = uint32_t;
inline constexpr TypeSet kStringType = 1;
inline constexpr TypeSet kNumberType = 2;
inline constexpr TypeSet kNullType = 4;
inline constexpr TypeSet kTrueType = 8;
inline constexpr TypeSet kFalseType = 16;
inline constexpr TypeSet kObjectType = 32;
inline constexpr TypeSet kArrayType = 64;
inline constexpr TypeSet kAnyType = 127;

// Templates print these values as Python does, and so models learn to.
struct Keyword {
  TypeSet type;
  std::string_view json;
  std::string_view python;
};
inline constexpr std::array<Keyword, 3> kKeywords = {
    {{kNullType, "null", "None"},
     {kTrueType, "true", "True"},
     {kFalseType, "false", "False"}}};

// A set of types may have more than the schema allows, but never fewer.
struct ArgumentTypes {
  struct Argument {
    TypeSet types = kAnyType;
    bool required = false;
    bool is_any_text = false;  // Whether it is surely any string, and no other.
  };

  // Takes any JSON, in time that is linear in its size.
  static ArgumentTypes Of(const Json& parameters);

  TypeSet TypesOf(std::string_view name) const;

  std::map<std::string, Argument, std::less<>> declared;
  TypeSet others = 0;  // Empty unless the schema invites other arguments.
  // A keyword that limits the arguments in some other way, if there is one.
  std::string_view other_keyword;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_ARGUMENT_TYPES_H_
