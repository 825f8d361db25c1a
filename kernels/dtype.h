// Number types, and scalar conversions that round to nearest even.

#ifndef QUIRE_KERNELS_DTYPE_H_
#define QUIRE_KERNELS_DTYPE_H_

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace quire::kernels {

// kFp8 is e4m3 with no infinities (PyTorch's float8_e4m3fn), for KV caches.
enum class DType : uint8_t { kF32, kF16, kBf16, kFp8 };

constexpr int SizeOf(DType dtype) {
  if (dtype == DType::kFp8) return 1;
  return dtype == DType::kF32 ? 4 : 2;
}

// Returns "f32", "f16", "bf16" or "fp8".
std::string_view NameOf(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

inline float Bf16ToFloat(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

inline uint16_t FloatToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  // Rounding a NaN's bits could turn it into infinity.
  if (value != value) return (bits >> 16) | 0x40;
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

float F16ToFloat(uint16_t bits);
uint16_t FloatToF16(float value);

inline constexpr float kMaxFp8 = 448;

// 0x7F and 0xFF are NaN.
float Fp8ToFloat(uint8_t bits);
// Saturates: a larger magnitude, even infinity, becomes kMaxFp8. NaN stays NaN.
uint8_t FloatToFp8(float value);

// These access element `index` of an array of `dtype`, which may be unaligned.
float LoadElement(const void* data, DType dtype, int64_t index);
void StoreElement(float value, void* data, DType dtype, int64_t index);

// Returns the nearest value that `dtype` can represent.
float RoundTo(DType dtype, float value);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_DTYPE_H_
