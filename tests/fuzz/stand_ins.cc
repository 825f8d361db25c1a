// What the fuzzed sources call in files that the fuzz build leaves out.

#include <cstring>

#include "common/log.h"
#include "kernels/host_memory.h"

namespace quire {

void LogLine(LogLevel level, std::string_view line,
             std::initializer_list<LogField> /*fields*/) {
  // Warnings about clients would fill the log.
  if (level == LogLevel::kError) fmt::print(stderr, "{}\n", line);
}

// From the heap, where ASan knows the bounds. A word that is read before it is
// written is no token and no block.
absl::StatusOr<kernels::Buffer> kernels::AllocateHost(int64_t bytes,
                                                      Pages /*pages*/) {
  Buffer buffer(new std::byte[bytes], [](std::byte* data) { delete[] data; });
  std::memset(buffer.get(), 0x7F, bytes);
  return buffer;
}

}  // namespace quire
