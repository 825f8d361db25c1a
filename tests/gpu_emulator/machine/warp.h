#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_WARP_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_WARP_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tests/gpu_emulator/machine/lanes.h"
#include "tests/gpu_emulator/machine/program.h"
#include "tests/gpu_emulator/machine/wgmma_pipeline.h"
#include "tests/gpu_emulator/memory/shadow.h"

namespace quire::emulator {

class Block;

using LaneValues = std::array<uint64_t, kWarpSize>;

// The registers of 32 threads, and where each of them is in the code. Lanes
// that branch apart go on as separate paths, and join when they meet again.
class Warp {
 public:
  Warp(Block& block, int index, LaneMask threads);

  // Makes it ready for the block's next place in the grid.
  void Start();

  // Runs until it ends, must wait or has used `budget`, and returns the number
  // of instructions run.
  int Run(int budget);

  Block& block() const { return block_; }
  int index() const { return index_; }
  uint32_t ThreadOf(int lane) const { return index_ * kWarpSize + lane; }
  LaneMask live() const { return live_; }
  // The instruction that it runs, or that it last ran or was held up at.
  uint32_t site() const { return site_; }

  LaneValues& operator[](Row row) { return rows_[row]; }
  LaneMask LanesWhere(Predicate predicate) const;

  WgmmaPipeline& wgmma() { return wgmma_; }

  // For actions, on lanes that are executing them.
  void Jump(LaneMask lanes, uint32_t target);
  void Exit(LaneMask lanes);
  void Fail(int lane, std::string_view problem);

  // Ends its turn, as it polls for what only other threads can bring about.
  // `deadlock` is a literal that says what is wrong if they never do.
  void Yield(std::string_view deadlock) { yielded_for_ = deadlock; }
  // Empty unless its last turn ended so.
  std::string_view yielded_for() const { return yielded_for_; }

  bool at_barrier() const { return at_barrier_; }
  void set_at_barrier(bool at_barrier) { at_barrier_ = at_barrier; }

 private:
  struct Path {
    uint32_t next = 0;
    LaneMask lanes = 0;
  };

  // Runs a path's next instruction, unless that needs lanes of other paths.
  bool Step(size_t path);
  bool HasAllMembers(Row members, LaneMask lanes);
  void JoinPaths();

  Block& block_;
  const Program& program_;
  int index_;
  LaneMask threads_;
  std::vector<LaneValues> rows_;
  std::vector<Path> paths_;  // By position in the code.
  size_t running_path_ = 0;
  uint32_t site_ = 0;
  LaneMask live_ = 0;
  bool at_barrier_ = false;
  bool last_path_first_ = false;
  std::string_view yielded_for_;
  WgmmaPipeline wgmma_;
};

inline constexpr int kWarpgroupWarps = 4;
using Warpgroup = std::span<Warp, kWarpgroupWarps>;

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_WARP_H_
