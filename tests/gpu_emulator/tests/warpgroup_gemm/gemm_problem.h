#ifndef QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_GEMM_PROBLEM_H_
#define QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_GEMM_PROBLEM_H_

#include <cstdint>
#include <vector>

#include "tests/gpu_emulator/tests/device_array.h"
#include "tests/gpu_emulator/tests/warpgroup_gemm/warpgroup_gemm.h"

namespace quire::emulator {

// Random whole numbers, so small that 16-bit floats hold them exactly, and f32
// the sums of their products.
std::vector<int> SmallIntegers(int count, int seed);

std::vector<uint16_t> ToBf16(const std::vector<int>& values);

// Row by row. A lies row by row too, and B column by column.
std::vector<float> ProductOnHost(const std::vector<int>& a,
                                 const std::vector<int>& b, int depth);

// Inputs and an output for WarpgroupGemm.
class GemmProblem {
 public:
  GemmProblem(int blocks, int tiles);

  void Run(Handover handover, GemmBug bug) const;

  std::vector<float> Result() const { return c_on_device_.Read(); }
  std::vector<float> Expected() const {
    return ProductOnHost(a_, b_, tiles_ * kGemmTileDepth);
  }

 private:
  int blocks_;
  int tiles_;
  std::vector<int> a_;
  std::vector<int> b_;
  DeviceArray<uint16_t> a_on_device_;
  DeviceArray<uint16_t> b_on_device_;
  DeviceArray<float> c_on_device_;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_GEMM_PROBLEM_H_
