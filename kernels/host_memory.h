#ifndef QUIRE_KERNELS_HOST_MEMORY_H_
#define QUIRE_KERNELS_HOST_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/views.h"

namespace quire::kernels {

// The page size to ask for. Huge pages spare streamed weights many TLB misses,
// but waste memory in a sparse buffer: one write makes a whole page resident.
enum class Pages : uint8_t { kHuge, kSmall };

// Returns uninitialised, cache-line aligned memory, resident only once written.
absl::StatusOr<Buffer> AllocateHost(int64_t bytes, Pages pages = Pages::kHuge);

// A bump allocator over large chunks, so that buffers of a megabyte or two can
// share huge pages. A chunk is freed when its last buffer is.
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
