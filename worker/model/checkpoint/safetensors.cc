#include "worker/model/checkpoint/safetensors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>

#include "common/files.h"
#include "common/rounding.h"
#include "common/status.h"

namespace quire::worker {

absl::StatusOr<SafetensorsFile> SafetensorsFile::Open(
    const std::filesystem::path& path) {
  const std::string name = path.string();
  const FileDescriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info = {};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) {
    return ErrnoError("cannot read " + name);
  }
  const size_t size = info.st_size;
  if (size == 0) return DataLoss("{} is cut off: it has 0 bytes", name);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd.get(), 0);
  if (start == MAP_FAILED) return ErrnoError("cannot map " + name);

  SafetensorsFile file;
  file.mapping_ = {static_cast<std::byte*>(start),
                   [size](std::byte* data) { munmap(data, size); }};
  file.size_ = size;
  QUIRE_ASSIGN_OR_RETURN(
      file.tensors_, ReadSafetensorsHeader({file.mapping_.get(), size}, name));
  return file;
}

void SafetensorsFile::DropPages(const Tensor& tensor) const {
  // A page fault also maps neighbouring pages, up to the size of a huge page.
  constexpr size_t kHugePageBytes = 2 << 20;
  const size_t offset = reinterpret_cast<uintptr_t>(tensor.bytes.data()) -
                        reinterpret_cast<uintptr_t>(mapping_.get());
  if (offset >= size_) return;
  const size_t begin =
      RoundDown(offset - std::min(offset, kHugePageBytes), kHugePageBytes);
  const size_t end =
      std::min(offset + tensor.bytes.size() + kHugePageBytes, size_);
  madvise(mapping_.get() + begin, end - begin, MADV_DONTNEED);
}

}  // namespace quire::worker
