#include "tests/gpu_emulator/cublas/matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/status.h"
#include "tests/gpu_emulator/instructions/float_format.h"

namespace quire::emulator::cublas {

namespace {

std::vector<float> EveryValueOf(FloatFormat format) {
  std::vector<float> values(size_t{1} << format.bits());
  for (size_t bits = 0; bits < values.size(); ++bits) {
    values[bits] = DecodeFloat(bits, format);
  }
  return values;
}

// Each product reads its weights anew, so this is much of a server's time.
void Decode(std::span<const std::byte> stored, FloatFormat format, float* out) {
  if (format == kF32) {
    std::memcpy(out, stored.data(), stored.size());
    return;
  }
  static const std::vector<float> f16 = EveryValueOf(kF16);
  static const std::vector<float> bf16 = EveryValueOf(kBf16);
  const float* const table = (format == kF16 ? f16 : bf16).data();
  for (size_t at = 0; at < stored.size(); at += sizeof(uint16_t)) {
    uint16_t bits = 0;
    std::memcpy(&bits, &stored[at], sizeof(bits));
    *out++ = table[bits];
  }
}

}  // namespace

std::vector<Extent> Matrix::Extents(int batches) const {
  std::vector<Extent> extents;
  if (empty()) return extents;
  const bool dense = rows == leading_dimension;
  const int64_t bytes = (dense ? Length() : rows) * element_bytes();
  for (int batch = 0; batch < batches; ++batch) {
    for (int column = 0; column < (dense ? 1 : columns); ++column) {
      const Address begin = ColumnAt(batch, column);
      extents.push_back({begin, begin + bytes});
    }
  }
  std::sort(extents.begin(), extents.end());
  return extents;
}

absl::StatusOr<std::vector<float>> Matrix::Read(int batch,
                                                Transfer& transfer) const {
  std::vector<float> values(Length(), NAN);
  if (empty()) return values;
  std::vector<std::byte> stored(rows * element_bytes());
  for (int column = 0; column < columns; ++column) {
    QUIRE_RETURN_IF_ERROR(
        transfer.Read(ColumnAt(batch, column), stored.size(), stored.data()));
    Decode(stored, format, &values[int64_t{column} * leading_dimension]);
  }
  return values;
}

absl::Status Matrix::Write(std::span<const float> values, int batch,
                           Transfer& transfer) const {
  const size_t width = element_bytes();
  std::vector<std::byte> stored(rows * width);
  for (int column = 0; column < columns; ++column) {
    for (int row = 0; row < rows; ++row) {
      const uint64_t bits = EncodeFloat(
          values[int64_t{column} * leading_dimension + row], format);
      std::memcpy(&stored[row * width], &bits, width);
    }
    QUIRE_RETURN_IF_ERROR(
        transfer.Write(stored.data(), stored.size(), ColumnAt(batch, column)));
  }
  return absl::OkStatus();
}

}  // namespace quire::emulator::cublas
