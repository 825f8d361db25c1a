// Operations on an open file. Error messages call the file `name`.

#ifndef QUIRE_COMMON_OPEN_FILE_H_
#define QUIRE_COMMON_OPEN_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quire {

absl::StatusOr<std::string> ReadToEnd(int fd, std::string_view name);

// A failure may leave some of the bytes written.
absl::Status WriteAll(int fd, std::string_view bytes, std::string_view name);

// Locks the file until it is closed or the process ends. Fails only if another
// process holds the lock, so that a file system without locks is still usable.
absl::Status LockForWriting(int fd, std::string_view name);

// Whether `path` names the file that `fd` has open, following links.
bool IsSameFile(int fd, const std::string& path);

}  // namespace quire

#endif  // QUIRE_COMMON_OPEN_FILE_H_
