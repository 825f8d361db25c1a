#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_REGISTER_POOL_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_REGISTER_POOL_H_

#include <algorithm>
#include <vector>

#include "common/rounding.h"
#include "tests/gpu_emulator/memory/shadow.h"
#include "tests/gpu_emulator/ptx/syntax.h"

namespace quire::emulator {

// The registers that a block's warps pass to each other with setmaxnreg. All
// counts are for one thread.
class RegisterPool {
 public:
  static constexpr int kStep = 8;

  // What ptxas gives a kernel that has setmaxnreg: all that its launch bounds
  // allow. Without both bounds it ignores the instruction, and this is 0.
  static int CountAtLaunch(const Function& kernel) {
    constexpr int kMultiprocessorRegisters = 1 << 16;
    const int threads =
        RoundUp(kernel.max_threads, kWarpSize) * kernel.min_blocks;
    if (threads == 0) return 0;
    return std::min<int>(256,
                         RoundDown(kMultiprocessorRegisters / threads, kStep));
  }

  void StartBlock(const Function& kernel, int warps) {
    counts_.assign(warps, CountAtLaunch(kernel));
    free_ = 0;
  }

  int CountOf(int warp) const { return counts_[warp]; }

  // False if too few are free.
  bool TrySetCount(int warp, int count) {
    if (count - counts_[warp] > free_) return false;
    free_ -= count - counts_[warp];
    counts_[warp] = count;
    return true;
  }

 private:
  std::vector<int> counts_;
  int free_ = 0;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_REGISTER_POOL_H_
