#include "tests/gpu_emulator/tests/warpgroup_gemm/gemm_problem.h"

#include <bit>
#include <numeric>
#include <random>

namespace quire::emulator {

std::vector<int> SmallIntegers(int count, int seed) {
  std::mt19937 random(seed);
  std::vector<int> values(count);
  for (int& value : values) value = static_cast<int>(random() % 31) - 15;
  return values;
}

std::vector<uint16_t> ToBf16(const std::vector<int>& values) {
  std::vector<uint16_t> bits;
  bits.reserve(values.size());
  for (const int value : values) {
    bits.push_back(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16);
  }
  return bits;
}

std::vector<float> ProductOnHost(const std::vector<int>& a,
                                 const std::vector<int>& b, int depth) {
  std::vector<float> c;
  for (auto row = a.begin(); row != a.end(); row += depth) {
    for (auto column = b.begin(); column != b.end(); column += depth) {
      c.push_back(std::inner_product(row, row + depth, column, 0));
    }
  }
  return c;
}

GemmProblem::GemmProblem(int blocks, int tiles)
    : blocks_(blocks),
      tiles_(tiles),
      a_(SmallIntegers(blocks * kGemmBlockRows * tiles * kGemmTileDepth, 1)),
      b_(SmallIntegers(kGemmColumns * tiles * kGemmTileDepth, 2)),
      a_on_device_(ToBf16(a_)),
      b_on_device_(ToBf16(b_)),
      c_on_device_(blocks * kGemmBlockRows * kGemmColumns) {
  CheckCuda(cudaFuncSetAttribute(reinterpret_cast<const void*>(WarpgroupGemm),
                                 cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 kGemmSharedBytes));
}

void GemmProblem::Run(Handover handover, GemmBug bug) const {
  Start(WarpgroupGemm, {blocks_, kGemmThreads, kGemmSharedBytes}, handover, bug,
        a_on_device_.get(), b_on_device_.get(), tiles_, c_on_device_.get());
}

}  // namespace quire::emulator
