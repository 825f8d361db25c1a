// Makes any bytes safe to show. Each function gives well-formed UTF-8.

#ifndef QUIRE_COMMON_ESCAPE_H_
#define QUIRE_COMMON_ESCAPE_H_

#include <string>
#include <string_view>

namespace quire {

// Replaces each ill-formed sequence with U+FFFD, as MoveCharacters does.
std::string WellFormed(std::string_view bytes);

// Returns one line that cannot control a terminal: control characters, line
// separators and direction overrides become `\n` or `\u001b`, and ill-formed
// bytes become `\xff`.
std::string Printable(std::string_view bytes);

// Returns a JSON string, with its quotes, that is printable in the same sense.
std::string Quoted(std::string_view bytes);

}  // namespace quire

#endif  // QUIRE_COMMON_ESCAPE_H_
