#ifndef QUIRE_SCHEDULER_TEXT_SCHEMA_STRING_FORMATS_H_
#define QUIRE_SCHEDULER_TEXT_SCHEMA_STRING_FORMATS_H_

#include <string>
#include <string_view>

namespace quire::scheduler::lark {

// A `pattern` that only strings of this `format` match, though it may leave out
// their rare forms. It is empty if the format is unknown, which JSON Schema
// makes a mere annotation.
std::string FormatPattern(std::string_view format);

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_SCHEMA_STRING_FORMATS_H_
