// Kernels for one warpgroup.

#ifndef QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_PRODUCT_KERNELS_H_
#define QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_PRODUCT_KERNELS_H_

#include <cuda_runtime.h>

#include <cstdint>

namespace quire::emulator {

// One form of wgmma. Its kernel multiplies 64 rows of A by B, in steps of 16
// through a depth of 64. A and C lie row by row, and B column by column.
inline constexpr int kFormDepth = 64;
struct WgmmaForm {
  int columns;
  bool is_f16;
  bool transposed;
  void (*kernel)(const uint16_t* a, const uint16_t* b, float* c);
};
extern const WgmmaForm kWgmmaForms[10];

// Multiplies matrices of ones twice, and so gives 32 in all 64 x 8 sums.
enum class Misuse {
  kNone,
  kSumsWrittenInFlight,
  kSumsChangedWithoutFence,
  kSumsReadWithoutFence,
  kSumsUsedAsFragmentInFlight,
  kUnwrittenRow,
  kPastSharedMemory,
  kNoSwizzle,
  kDescriptorsDiffer,
  kOneWarpLeaves,
  kOneWarpTakesAnotherBranch,
};
__global__ void MultiplyOnes(Misuse misuse, float* c);

// Lane 0 of the first warp waits on an mbarrier for a value from `sender`.
enum class Signal {
  kArrival,
  kArrivalBeforeTheValue,
  kArrivalAtOverwrittenMbarrier,
  kArrivalAtMbarrierOfZero,
  kArrivalAwaitedByNumber,  // In place of its parity.
};
__global__ void SendValue(Signal signal, int sender, int* received);

// Wrong uses of setmaxnreg.
__global__ void DecreaseToMoreRegisters();
__global__ void SetRegistersWithoutBounds();

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_PRODUCT_KERNELS_H_
