// The values that a KV cache of each type cannot hold.

#ifndef QUIRE_KERNELS_KV_RANGE_H_
#define QUIRE_KERNELS_KV_RANGE_H_

#include "kernels/dtype.h"

namespace quire::kernels {

// The largest float that rounds to a finite f16.
inline constexpr float kMaxRoundedToF16 = 0x1.ffdffep15F;

// bf16 has the range of f32, in which keys and values are computed.
constexpr bool HasNarrowRange(DType dtype) {
  return dtype == DType::kF16 || dtype == DType::kFp8;
}

// The largest magnitude that a type with a narrow range can stand for.
constexpr float RangeOf(DType dtype) {
  return dtype == DType::kFp8 ? kMaxFp8 : kMaxRoundedToF16;
}

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_KV_RANGE_H_
