// What Python's str does, on UTF-8. All of it is charged to the budget.

#ifndef QUIRE_SCHEDULER_TEXT_JINJA_STRINGS_H_
#define QUIRE_SCHEDULER_TEXT_JINJA_STRINGS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "scheduler/text/jinja/characters.h"
#include "scheduler/text/jinja/value.h"

namespace quire::scheduler::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

// These two give offsets in bytes.
size_t Find(std::string_view text, std::string_view part, size_t from = 0);
size_t FindLast(std::string_view text, std::string_view part);

int64_t CountCharacters(std::string_view text);
int64_t CountCharacters(const Value& string);
// The characters from `begin` up to `end`, neither negative, as far as there
// are any.
Value Substring(const Value& string, int64_t begin, int64_t end);

enum class Side { kLeft, kRight, kBoth };

// Strips any of `characters`, or else white space.
std::string_view Strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters = {});

// At `separator`, or else at runs of white space, starting from `side`. A
// negative `max_splits` is no limit.
Values Split(const Value& string, std::optional<std::string_view> separator,
             int64_t max_splits, Side side);
Values SplitLines(const Value& string, bool keep_ends);

// A negative `count` replaces all.
Text Replace(std::string_view text, std::string_view from, std::string_view to,
             int64_t count);

void AppendRepeated(std::string_view text, int64_t count, Text& out);

// Adds `fill` at `side` up to `width` characters.
Text Pad(std::string_view text, int64_t width, Side side,
         std::string_view fill);

// Whether it has a character of that case, and none of another.
bool IsAllOfCase(std::string_view text, Case wanted);

// The value as markup: its text with HTML's special characters escaped, unless
// it is markup already.
Value Escape(const Value& value);

}  // namespace quire::scheduler::jinja

#endif  // QUIRE_SCHEDULER_TEXT_JINJA_STRINGS_H_
