// Where wgmma finds B, of 16-bit elements, in shared memory.

#ifndef QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_MATRIX_DESCRIPTOR_H_
#define QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_MATRIX_DESCRIPTOR_H_

#include <cstdint>

namespace quire::emulator {

// With the 128-byte swizzle, memory holds atoms of 8 rows of 64 elements. A row
// runs along k, or if the matrix is transposed, along its other dimension.
class MatrixDescriptor {
 public:
  explicit MatrixDescriptor(uint64_t bits) : bits_(bits) {}

  // The 128-byte swizzle, with no base offset.
  bool IsEmulated() const { return bits_ >> 62 == 1 && (bits_ >> 49 & 7) == 0; }

  // The shared address of element `k` of column `index`.
  uint32_t AddressOf(uint32_t index, uint32_t k, bool transposed) const {
    const uint32_t row = transposed ? k : index;
    const uint32_t column = transposed ? index : k;
    const uint32_t address = start() + row / 8 * stride_offset() +
                             row % 8 * 128 + column / 64 * leading_offset() +
                             column % 64 * 2;
    // It is the address that is swizzled, not the place in the matrix.
    return address ^ (address >> 3 & 0x70);
  }

 private:
  uint32_t Field(int first_bit) const {
    return (bits_ >> first_bit & 0x3FFF) << 4;
  }
  uint32_t start() const { return Field(0); }
  uint32_t leading_offset() const { return Field(16); }
  uint32_t stride_offset() const { return Field(32); }

  uint64_t bits_;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_MATRIX_DESCRIPTOR_H_
