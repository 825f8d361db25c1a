#include "kernels/reference/probe.h"

#include "common/rounding.h"
#include "common/status.h"

namespace quire::kernels {

void* Probe::Allocate(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  bytes = RoundUp(bytes, kAlignment);
  QUIRE_CHECK(bytes <= std::ssize(unused_));
  std::byte* const data = unused_.data();
  unused_ = unused_.subspan(bytes);
  return data;
}

std::vector<float> Probe::Values(int64_t count, float scale) {
  std::vector<float> values(count);
  for (float& value : values) {
    value = scale * (static_cast<float>(engine_() % 257) / 128 - 1);
  }
  return values;
}

MatrixView Probe::Matrix(int rows, int cols, DType dtype, float scale) {
  const std::vector<float> values = Values(int64_t{rows} * cols, scale);
  std::vector<std::byte> bytes(values.size() * SizeOf(dtype));
  for (size_t i = 0; i < values.size(); ++i) {
    StoreElement(values[i], bytes.data(), dtype, i);
  }
  return {Put(bytes), dtype, rows, cols, cols};
}

void Probe::Keep(const MatrixView& view) {
  for (int row = 0; row < view.rows; ++row) {
    const std::vector<std::byte> bytes =
        Get(static_cast<const std::byte*>(view.Rows(row, 1).data),
            int64_t{view.cols} * SizeOf(view.dtype));
    for (int col = 0; col < view.cols; ++col) {
      Keep(LoadElement(bytes.data(), view.dtype, col));
    }
  }
}

absl::StatusOr<std::vector<float>> Probe::Results() {
  Wait();
  QUIRE_RETURN_IF_ERROR(status_);
  return results_;
}

}  // namespace quire::kernels
