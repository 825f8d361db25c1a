// The formatting that the reports of `quire status` and `quire bench` share.

#ifndef QUIRE_CLI_REPORT_FORMAT_H_
#define QUIRE_CLI_REPORT_FORMAT_H_

#include <string>
#include <string_view>
#include <utility>

#include "fmt/core.h"

namespace quire::cli {

// A line with a label, and a value in the second column.
template <typename... Args>
std::string Row(std::string_view label, fmt::format_string<Args...> format,
                Args&&... args) {
  return fmt::format("{:<21}{}\n", label,
                     fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace quire::cli

#endif  // QUIRE_CLI_REPORT_FORMAT_H_
