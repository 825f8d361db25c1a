// Lays out one value, for both of Python's ways to format a string.

#ifndef QUIRE_SCHEDULER_TEXT_JINJA_FORMAT_SPEC_H_
#define QUIRE_SCHEDULER_TEXT_JINJA_FORMAT_SPEC_H_

#include <cstdint>
#include <string_view>

#include "scheduler/text/jinja/value.h"

namespace quire::scheduler::jinja {

struct FormatSpec {
  // The part of a field after its colon, such as ">10.2f".
  static FormatSpec Parse(std::string_view text);

  std::string_view fill;  // One character, or empty for the default.
  char align = 0;         // One of "<>^=", or zero for the default.
  char sign = 0;          // One of "+- ".
  bool alternate = false;
  bool zero_fill = false;
  int64_t width = 0;
  char grouping = 0;  // One of ",_".
  int64_t precision = -1;
  char type = 0;
};

// Removes and gives the first character if it is one of `choices`, or else 0.
char TakeOneOf(std::string_view& text, std::string_view choices);
// Reads the digits that start `text`, and removes them. -1 if there are none.
int64_t TakeCount(std::string_view& text);

void AppendFormattedText(const Value& string, const FormatSpec& spec,
                         Text& out);
// The precision is the least number of digits.
void AppendFormattedInteger(int64_t number, const FormatSpec& spec, Text& out);
void AppendFormattedFloat(double number, const FormatSpec& spec, Text& out);

}  // namespace quire::scheduler::jinja

#endif  // QUIRE_SCHEDULER_TEXT_JINJA_FORMAT_SPEC_H_
