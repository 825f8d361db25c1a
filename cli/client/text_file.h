// Reads a text file, however an editor or a shell saved it.

#ifndef QUIRE_CLI_CLIENT_TEXT_FILE_H_
#define QUIRE_CLI_CLIENT_TEXT_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quire::cli {

struct TextLine {
  int64_t number = 0;  // From 1, as an editor counts.
  std::string text;    // Without white space at its end.
};

// The lines that are not blank, in UTF-8. LF, CRLF and CR end a line.
// `encoding` is a name that iconv knows, and a byte-order mark in `bytes`
// overrides it. Errors complete a sentence that starts with the file's name.
absl::StatusOr<std::vector<TextLine>> LinesOf(std::string_view bytes,
                                              const std::string& encoding);

// The text of a file in UTF-8, or with a byte-order mark. It is the file's
// LinesOf, each at its own number, with LF between. Errors name the file.
absl::StatusOr<std::string> ReadTextFile(const std::string& path);

bool IsKnownEncoding(const std::string& encoding);

}  // namespace quire::cli

#endif  // QUIRE_CLI_CLIENT_TEXT_FILE_H_
