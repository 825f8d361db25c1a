#ifndef QUIRE_CLI_CHAT_LINE_READER_H_
#define QUIRE_CLI_CHAT_LINE_READER_H_

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"

namespace quire::cli {

// Reads lines from stdin. At a terminal it offers a prompt, editing keys and a
// history, which is kept in memory only.
class LineReader {
 public:
  // May set the locale, so call this before starting threads.
  static absl::StatusOr<std::unique_ptr<LineReader>> Create();

  virtual ~LineReader() = default;

  virtual bool interactive() const = 0;

  // A line without its ending, or nothing at the end of the input. If stopped,
  // drops what was typed and returns Cancelled.
  virtual absl::StatusOr<std::optional<std::string>> Read(
      const std::string& prompt, const std::stop_token& stop) = 0;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_CHAT_LINE_READER_H_
