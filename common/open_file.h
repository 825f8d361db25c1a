// Operations on a file that is open. `name` stands for it in errors.

#ifndef QUIRE_COMMON_OPEN_FILE_H_
#define QUIRE_COMMON_OPEN_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quire {

absl::StatusOr<std::string> ReadToEnd(int fd, std::string_view name);

// A failure may leave some of the bytes written.
absl::Status WriteAll(int fd, std::string_view bytes, std::string_view name);

// Claims the file until it is closed, however the process ends. Fails only if
// another has claimed it: a file system without locks must still be usable.
absl::Status LockForWriting(int fd, std::string_view name);

// Whether `path` leads to this file, through any links.
bool IsSameFile(int fd, const std::string& path);

}  // namespace quire

#endif  // QUIRE_COMMON_OPEN_FILE_H_
