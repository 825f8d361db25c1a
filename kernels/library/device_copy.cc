#include "kernels/library/device_copy.h"

#include <algorithm>
#include <bit>

#include "common/status.h"

namespace quire::kernels::library {

absl::Status DeviceCopy::SetBytes(std::span<const std::byte> host) {
  // Skip an unchanged array: every layer of a step appends to the same slots.
  if (std::equal(host.begin(), host.end(), staging_.get(),
                 staging_.get() + size_)) {
    return absl::OkStatus();
  }
  size_ = 0;
  if (host.size() > capacity_) {
    QUIRE_RETURN_IF_ERROR(Grow(host.size()));
  } else if (!copied_->Query().value_or(false)) {
    QUIRE_RETURN_IF_ERROR(device_.Wait());
  }
  std::copy(host.begin(), host.end(), staging_.get());
  device_.Upload(staging_.get(), host.size(), memory_.get());
  copied_->Record();
  size_ = host.size();
  return absl::OkStatus();
}

absl::Status DeviceCopy::Grow(size_t bytes) {
  QUIRE_RETURN_IF_ERROR(device_.Wait());
  capacity_ = 0;
  bytes = std::bit_ceil(bytes);
  QUIRE_ASSIGN_OR_RETURN(copied_, device_.NewEvent());
  QUIRE_ASSIGN_OR_RETURN(staging_, device_.AllocateStaging(bytes));
  QUIRE_ASSIGN_OR_RETURN(memory_, device_.Allocate(bytes));
  capacity_ = bytes;
  return absl::OkStatus();
}

}  // namespace quire::kernels::library
