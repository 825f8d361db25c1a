// One line an event, on stderr. Thread-safe. spdlog's heavy headers stay behind
// this one.

#ifndef QUIRE_COMMON_LOG_H_
#define QUIRE_COMMON_LOG_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fmt/core.h"

namespace quire {

enum class LogLevel { kInfo, kWarning, kError };

enum class LogFormat {
  kText,  // TIME LEVEL PROCESS: MESSAGE NAME=VALUE...
  kJson,  // {"time":..., "level":..., "process":..., "message":..., NAME:...}
};

// A fact to search for or add up: `{"request_id", id}`, `{"tokens", 12}`.
struct LogField {
  LogField(const char* field_name, std::string_view text)
      : name(field_name), value(text) {}
  template <typename Number>
  requires std::is_arithmetic_v<Number> LogField(const char* field_name,
                                                 Number number)
      : name(field_name), value(fmt::format("{}", number)), is_number(true) {}

  const char* name;
  std::string value;
  bool is_number = false;
};

// Names this process in every line, and drops lines below `lowest`. Call it
// before starting threads.
void InitLogging(const std::string& process_name,
                 LogLevel lowest = LogLevel::kInfo,
                 LogFormat format = LogFormat::kText);

// From now on a thread of its own writes the lines, so logging never waits for
// stderr. If stderr is not read, lines are dropped, and a later line says how
// many. The log is flushed when the process exits, aborts or crashes. Call it
// once, after InitLogging and before starting threads.
void LogInBackground();

// Waits until the lines so far are written, unless stderr is not being read.
// Call it before _Exit. A signal handler may call it.
void FlushLog();

uint64_t DroppedLogLines();

// Writes text as it is, such as a progress bar, in its turn among the lines.
void WriteToLog(std::string_view text);

// `line` and the values may hold any bytes: what could break a line or steer a
// terminal is escaped.
void LogLine(LogLevel level, std::string_view line,
             std::initializer_list<LogField> fields = {});

template <typename... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  LogLine(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogWarning(fmt::format_string<Args...> format, Args&&... args) {
  LogLine(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogError(fmt::format_string<Args...> format, Args&&... args) {
  LogLine(LogLevel::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace quire

#endif  // QUIRE_COMMON_LOG_H_
