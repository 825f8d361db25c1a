// Vector clocks over the threads of one block.

#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_CLOCK_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_CLOCK_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "tests/gpu_emulator/memory/shadow.h"

namespace quire::emulator {

// For each warp or lane, the time before which its accesses are known.
using Times = std::array<uint32_t, kWarpSize>;

inline void Join(const Times& from, Times& into) {
  for (size_t i = 0; i < into.size(); ++i) into[i] = std::max(into[i], from[i]);
}

// The same for each thread. It takes no room until a time is set, which in most
// kernels is never.
class ThreadTimes {
 public:
  uint32_t operator[](uint32_t thread) const {
    const size_t warp = thread / kWarpSize;
    return warp < warps_.size() ? warps_[warp][thread % kWarpSize] : 0;
  }

  Times& OfWarp(size_t warp) {
    if (warp >= warps_.size()) warps_.resize(warp + 1);
    return warps_[warp];
  }

  friend void Join(const ThreadTimes& from, ThreadTimes& into) {
    for (size_t warp = 0; warp < from.warps_.size(); ++warp) {
      Join(from.warps_[warp], into.OfWarp(warp));
    }
  }

  bool operator==(const ThreadTimes&) const = default;

 private:
  std::vector<Times> warps_;
};

// A set of the block's accesses, which holds all earlier ones of each thread.
struct BlockClock {
  bool Covers(const Access& access) const {
    return Covers(access.thread, access.time);
  }
  bool Covers(uint32_t thread, uint32_t time) const {
    return time < warps[thread / kWarpSize] || time < threads[thread];
  }

  bool operator==(const BlockClock&) const = default;

  friend void Join(const BlockClock& from, BlockClock& into) {
    Join(from.warps, into.warps);
    Join(from.threads, into.threads);
  }

  Times warps = {};
  ThreadTimes threads;  // Those that synchronised without their whole warp.
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_CLOCK_H_
