#ifndef QUIRE_KERNELS_HOST_MEMORY_H_
#define QUIRE_KERNELS_HOST_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/views.h"

namespace quire::kernels {

// What a large buffer asks for. Streaming weights through 4 KiB pages is bound
// by address translation, but one write makes all of a huge page resident.
enum class Pages : uint8_t { kHuge, kSmall };

// Uninitialised, cache-line aligned memory that becomes resident when written.
absl::StatusOr<Buffer> AllocateHost(int64_t bytes, Pages pages = Pages::kHuge);

// Carves buffers out of large ones, so that those of a megabyte or two share
// huge pages. Memory returns when all of a large one's buffers are gone.
class HostArena {
 public:
  absl::StatusOr<Buffer> Allocate(int64_t bytes);
  // Shortens the latest buffer by `bytes`, a whole number of cache lines.
  void TakeBack(int64_t bytes) { used_bytes_ -= bytes; }

 private:
  std::shared_ptr<std::byte> chunk_;
  int64_t chunk_bytes_ = 0;
  int64_t used_bytes_ = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_HOST_MEMORY_H_
