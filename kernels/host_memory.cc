#include "kernels/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "common/rounding.h"
#include "common/status.h"

namespace quire::kernels {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kArenaChunk = 128 << 20;

}  // namespace

absl::StatusOr<Buffer> AllocateHost(int64_t bytes, Pages pages) {
  const auto failure = [bytes] {
    return ResourceExhausted("cannot allocate {} bytes of memory", bytes);
  };
  if (bytes < kHugePage) {
    void* data = nullptr;
    if (posix_memalign(&data, kCacheLine, std::max<int64_t>(bytes, 1)) != 0) {
      return failure();
    }
    return Buffer(static_cast<std::byte*>(data), std::free);
  }

  const int64_t mapped_bytes = bytes + kHugePage;  // Room to align.
  void* mapping = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return failure();
  auto* data = reinterpret_cast<std::byte*>(
      RoundUp(reinterpret_cast<uintptr_t>(mapping), kHugePage));
  // This is only a hint, so a failure is ignored.
  madvise(data, bytes, pages == Pages::kHuge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  return Buffer(data, [=](std::byte*) { munmap(mapping, mapped_bytes); });
}

absl::StatusOr<Buffer> HostArena::Allocate(int64_t bytes) {
  bytes = RoundUp(bytes, kCacheLine);
  if (chunk_ == nullptr || used_bytes_ + bytes > chunk_bytes_) {
    const int64_t chunk_bytes = std::max(bytes, kArenaChunk);
    QUIRE_ASSIGN_OR_RETURN(chunk_, AllocateHost(chunk_bytes));
    chunk_bytes_ = chunk_bytes;
    used_bytes_ = 0;
  }
  std::byte* data = chunk_.get() + used_bytes_;
  used_bytes_ += bytes;
  return Buffer(data, [keep_alive = chunk_](std::byte*) {});
}

}  // namespace quire::kernels
