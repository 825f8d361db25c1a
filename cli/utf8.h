#ifndef QUIRE_CLI_UTF8_H_
#define QUIRE_CLI_UTF8_H_

#include <string_view>

#include "common/escape.h"

namespace quire::cli {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Protobuf cannot carry other text, and would not say which field was wrong.
inline bool IsUtf8(std::string_view text) { return WellFormed(text) == text; }

}  // namespace quire::cli

#endif  // QUIRE_CLI_UTF8_H_
