#ifndef QUIRE_KERNELS_CUDA_DIVISOR_H_
#define QUIRE_KERNELS_CUDA_DIVISOR_H_

#include <cstdint>

namespace quire::kernels::cuda {

// Division by a number that is known at launch, as a multiplication and a
// shift. A GPU would otherwise emulate it in about twenty instructions.
class Divisor {
 public:
  constexpr explicit Divisor(int32_t value = 1) : value_(value) {
    while ((int64_t{1} << (shift_ - 31)) < value) ++shift_;
    multiplier_ = ((uint64_t{1} << shift_) + value - 1) / value;
  }

  constexpr int32_t value() const { return value_; }

  // Exact for every x >= 0.
  constexpr int32_t Quotient(int32_t x) const {
    return uint64_t{multiplier_} * static_cast<uint32_t>(x) >> shift_;
  }
  constexpr int32_t Remainder(int32_t x) const {
    return x - Quotient(x) * value_;
  }

 private:
  int32_t value_;
  uint32_t multiplier_ = 0;
  int32_t shift_ = 31;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_DIVISOR_H_
