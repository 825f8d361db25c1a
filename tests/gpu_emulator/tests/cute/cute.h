// What the check takes from CuTe, which is NVIDIA's own account of the layouts.

#ifndef QUIRE_TESTS_GPU_EMULATOR_TESTS_CUTE_CUTE_H_
#define QUIRE_TESTS_GPU_EMULATOR_TESTS_CUTE_CUTE_H_

#include <cuda_runtime.h>

#include <cstdint>
#include <vector>

#include "tests/gpu_emulator/instructions/fragment_layouts.h"

namespace quire::emulator {

// For each lane, the place of each of its elements.
using Fragments = std::vector<std::vector<MatrixPlace>>;

struct ProductLayouts {
  const char* name;
  int packed;  // Elements of A or B in a register.
  Fragments a, b, c;
};
std::vector<ProductLayouts> CuteProductLayouts();

// A place's row is the lane that gives its address.
struct MoveLayout {
  const char* name;
  bool transposed;
  Fragments fragments;
};
std::vector<MoveLayout> CuteMoveLayouts();

// C = A B for one block, by cp.async, ldmatrix and mma. A and B are bf16. All
// three are row-major, so that B needs ldmatrix.trans.
inline constexpr int kGemmRows = 64;
inline constexpr int kGemmColumns = 64;
inline constexpr int kGemmDepth = 192;
inline constexpr int kGemmThreads = 128;
__global__ void CuteGemm(const uint16_t* a, const uint16_t* b, float* c);

// The same by wgmma, with more columns. All of B goes to dynamic shared memory,
// in which either k or its columns are contiguous.
inline constexpr int kWgmmaColumns = 128;
__global__ void CuteWgmma(const uint16_t* a, const uint16_t* b, float* c);
__global__ void CuteTransposedWgmma(const uint16_t* a, const uint16_t* b,
                                    float* c);

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_TESTS_CUTE_CUTE_H_
