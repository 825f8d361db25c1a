#include "worker/model/checkpoint/widen.h"

#include <algorithm>
#include <cstdint>

namespace quire::worker {

using kernels::DType;
using kernels::HostMatrix;

std::vector<std::vector<float>> WidenIfMixed(std::span<HostMatrix> parts) {
  std::vector<std::vector<float>> copies;
  const auto like_first = [&](const HostMatrix& part) {
    return part.dtype == parts.front().dtype;
  };
  if (std::ranges::all_of(parts, like_first)) return copies;
  for (HostMatrix& part : parts) {
    if (part.dtype == DType::kF32) continue;
    std::vector<float>& copy = copies.emplace_back();
    copy.reserve(int64_t{part.rows} * part.cols);
    for (int32_t row = 0; row < part.rows; ++row) {
      for (int32_t col = 0; col < part.cols; ++col) {
        copy.push_back(kernels::LoadElement(
            part.data, part.dtype,
            row * part.row_stride + col * part.col_stride));
      }
    }
    part.data = copy.data();
    part.dtype = DType::kF32;
    part.row_stride = part.cols;
    part.col_stride = 1;
  }
  return copies;
}

}  // namespace quire::worker
