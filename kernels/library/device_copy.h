#ifndef QUIRE_KERNELS_LIBRARY_DEVICE_COPY_H_
#define QUIRE_KERNELS_LIBRARY_DEVICE_COPY_H_

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "common/status.h"
#include "kernels/device.h"

namespace quire::kernels::library {

// A device's copy of a host array that changes from time to time.
class DeviceCopy {
 public:
  // `device` must outlive this object, and be idle when it is destroyed.
  explicit DeviceCopy(Device& device) : device_(device) {}

  // Queues an upload; earlier operations still see the old contents. This waits
  // only if the buffer must grow, or if the previous upload is unfinished.
  template <typename T>
  absl::StatusOr<const T*> Set(std::span<const T> host) {
    QUIRE_RETURN_IF_ERROR(SetBytes(std::as_bytes(host)));
    return DataOf<const T>(memory_);
  }

 private:
  absl::Status SetBytes(std::span<const std::byte> host);
  absl::Status Grow(size_t bytes);

  Device& device_;
  Buffer staging_;
  Buffer memory_;
  size_t capacity_ = 0;
  size_t size_ = 0;
  std::unique_ptr<Event> copied_;
};

}  // namespace quire::kernels::library

#endif  // QUIRE_KERNELS_LIBRARY_DEVICE_COPY_H_
