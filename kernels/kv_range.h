// The range of values that a KV cache of each type can hold.

#ifndef QUIRE_KERNELS_KV_RANGE_H_
#define QUIRE_KERNELS_KV_RANGE_H_

#include "kernels/dtype.h"

namespace quire::kernels {

// The largest float that rounds to a finite f16.
inline constexpr float kMaxRoundedToF16 = 0x1.ffdffep15F;

// Returns whether an f32 key or value can overflow `dtype`, as in f16 and FP8.
constexpr bool HasNarrowRange(DType dtype) {
  return dtype == DType::kF16 || dtype == DType::kFp8;
}

// Returns the largest magnitude that fits `dtype`, which is f16 or FP8.
constexpr float RangeOf(DType dtype) {
  return dtype == DType::kFp8 ? kMaxFp8 : kMaxRoundedToF16;
}

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_KV_RANGE_H_
