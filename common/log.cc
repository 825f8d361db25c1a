#include "common/log.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>

#include "common/escape.h"
#include "common/mutex.h"
#include "common/process/background_writer.h"
#include "spdlog/details/os.h"
#include "spdlog/pattern_formatter.h"

namespace quire {
namespace {

// Room for some 20,000 lines, which is more than any burst.
constexpr size_t kBufferBytes = 4 << 20;

struct Style {
  spdlog::level::level_enum level;
  std::string_view colour;
};

Style StyleOf(LogLevel level) {
  if (level == LogLevel::kInfo) return {spdlog::level::info, "\x1b[32m"};
  if (level == LogLevel::kWarning) return {spdlog::level::warn, "\x1b[33;1m"};
  return {spdlog::level::err, "\x1b[31;1m"};
}

// Puts the time, the level and the process's name around a line. Thread-safe.
class Framer {
 public:
  Framer(const std::string& name, LogFormat format)
      : json_(format == LogFormat::kJson),
        coloured_(!json_ && spdlog::details::os::in_terminal(stderr) &&
                  spdlog::details::os::is_color_terminal()),
        name_(json_ ? Quoted(name) : Printable(name)),
        formatter_(json_ ? kJsonPattern : kTextPattern,
                   json_ ? spdlog::pattern_time_type::utc
                         : spdlog::pattern_time_type::local) {}

  bool json() const { return json_; }

  std::string Frame(LogLevel level, std::string_view text) {
    const Style style = StyleOf(level);
    const spdlog::details::log_msg message(name_, style.level, text);
    spdlog::memory_buf_t buffer;
    MutexLock lock(mutex_);
    formatter_.format(message, buffer);
    lock.Unlock();
    std::string line(buffer.data(), buffer.size());
    if (coloured_) {
      line.insert(message.color_range_end, "\x1b[m");
      line.insert(message.color_range_start, style.colour);
    }
    return line;
  }

 private:
  static constexpr char kJsonPattern[] =
      R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","process":%n,%v})";
  static constexpr char kTextPattern[] = "%Y-%m-%d %H:%M:%S.%e %^%l%$ %n: %v";

  const bool json_;
  const bool coloured_;
  const std::string name_;
  Mutex mutex_;
  spdlog::pattern_formatter formatter_ ABSL_GUARDED_BY(mutex_);
};

struct Log {
  std::unique_ptr<Framer> framer =
      std::make_unique<Framer>("quire", LogFormat::kText);
  LogLevel lowest = LogLevel::kInfo;
  BackgroundWriter* writer = nullptr;  // Until there is one, callers write.
};

// Never destroyed: library threads may log while the process exits.
Log& TheLog() {
  static auto* const log = new Log;
  return *log;
}

// Whether a value can stand without quotes and not pass for further fields.
bool IsWord(std::string_view value) {
  return !value.empty() &&
         std::all_of(value.begin(), value.end(), [](unsigned char byte) {
           return byte > ' ' && byte < 0x7F && byte != '"' && byte != '=';
         });
}

std::string AsText(std::string_view line,
                   std::initializer_list<LogField> fields) {
  std::string text = Printable(line);
  for (const LogField& field : fields) {
    text +=
        fmt::format(" {}={}", field.name,
                    IsWord(field.value) ? field.value : Quoted(field.value));
  }
  return text;
}

std::string AsJsonMembers(std::string_view line,
                          std::initializer_list<LogField> fields) {
  std::string text = "\"message\":" + Quoted(line);
  for (const LogField& field : fields) {
    // JSON has no number for "nan" or "inf".
    const bool bare =
        field.is_number && field.value.find('n') == std::string::npos;
    text += fmt::format(",\"{}\":{}", field.name,
                        bare ? field.value : Quoted(field.value));
  }
  return text;
}

std::string Format(LogLevel level, std::string_view line,
                   std::initializer_list<LogField> fields) {
  Framer& framer = *TheLog().framer;
  return framer.Frame(level, framer.json() ? AsJsonMembers(line, fields)
                                           : AsText(line, fields));
}

std::string DescribeGap(uint64_t count) {
  return Format(LogLevel::kWarning,
                "stderr took no more, so lines were dropped",
                {{"dropped_lines", count}});
}

// The last lines before a crash are the ones that explain it.
void FlushOnFatalSignals() {
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) {
    struct sigaction current {};
    sigaction(signal, nullptr, &current);
    if (current.sa_handler != SIG_DFL) continue;  // It is a sanitizer's.
    std::signal(signal, [](int fatal) {
      FlushLog();
      std::signal(fatal, SIG_DFL);
      std::raise(fatal);
    });
  }
}

// The standard handler writes to stderr itself, and so may never get to abort.
[[noreturn]] void LogAndAbort() {
  try {
    if (const auto thrown = std::current_exception()) {
      std::rethrow_exception(thrown);
    }
    LogError("bug: std::terminate was called");
  } catch (const std::exception& error) {
    LogError("uncaught exception: {}", error.what());
  } catch (...) {
    LogError("uncaught exception");
  }
  std::abort();
}

}  // namespace

void InitLogging(const std::string& process_name, LogLevel lowest,
                 LogFormat format) {
  TheLog().framer = std::make_unique<Framer>(process_name, format);
  TheLog().lowest = lowest;
}

void LogInBackground() {
  TheLog().writer =
      &BackgroundWriter::Start(STDERR_FILENO, kBufferBytes, DescribeGap);
  std::atexit(FlushLog);
  FlushOnFatalSignals();
  std::set_terminate(LogAndAbort);
}

void FlushLog() {
  if (const BackgroundWriter* writer = TheLog().writer) writer->Flush();
}

uint64_t DroppedLogLines() {
  const BackgroundWriter* writer = TheLog().writer;
  return writer == nullptr ? 0 : writer->dropped();
}

void WriteToLog(std::string_view text) {
  if (text.empty()) return;
  if (BackgroundWriter* writer = TheLog().writer) return writer->Write(text);
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void LogLine(LogLevel level, std::string_view line,
             std::initializer_list<LogField> fields) {
  if (level >= TheLog().lowest) WriteToLog(Format(level, line, fields));
}

}  // namespace quire
