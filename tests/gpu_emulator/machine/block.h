#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_H_

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tests/gpu_emulator/machine/block_memory.h"
#include "tests/gpu_emulator/machine/launch.h"
#include "tests/gpu_emulator/machine/mbarriers.h"
#include "tests/gpu_emulator/machine/register_pool.h"
#include "tests/gpu_emulator/machine/thread_order.h"
#include "tests/gpu_emulator/machine/warp.h"

namespace quire::emulator {

// One warp's part in a barrier.
struct BarrierArrival {
  uint32_t barrier = 0;
  uint32_t threads = 0;  // How many must arrive; 0 for the whole block.
  bool waits = true;
  // As __syncthreads: every warp must arrive by the same instruction.
  bool aligned = false;
  // For a reduction: how many of its threads vote yes, and what to do with the
  // counts of all yes votes and all voters.
  int votes = 0;
  std::function<void(int votes, int voters)> on_release;
};

// The warps, barriers and shared memory of a thread block. One object runs each
// block of a launch in turn.
class Block {
 public:
  Block(const Launch& launch, const Operation& operation, DeviceMemory& memory,
        Actor first_actor, LaunchResult& result);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  absl::Status Run(const Dimensions& place, Actor actor);

  const Launch& launch() const { return launch_; }
  const Dimensions& place() const { return place_; }
  BlockMemory& memory() { return memory_; }
  ThreadOrder& order() { return order_; }
  Mbarriers& mbarriers() { return mbarriers_; }
  RegisterPool& register_pool() { return register_pool_; }
  Counters& counters(uint32_t site) { return result_.by_instruction[site]; }

  void Arrive(Warp& warp, BarrierArrival arrival);
  // Holds a warp until its whole warpgroup is at the same instruction, and
  // gives that to the last to come. It orders no memory.
  std::optional<Warpgroup> GatherWarpgroup(Warp& warp);
  void LetDependentsStart(uint32_t thread);

  // Changed memory is what tells a long loop from one that never ends.
  void NoteProgress() {
    instructions_without_progress_ = 0;
    rounds_of_polling_ = 0;
  }

  // Keeps the first fault, and stops the block after this instruction.
  void Fail(uint32_t thread, uint32_t site, std::string_view problem);
  bool ok() const { return status_.ok(); }

  // "thread (x, y, z) at `instruction` (PTX line n)".
  std::string Describe(uint32_t thread, uint32_t site) const;

 private:
  struct Barrier {
    uint32_t threads = 0;
    uint32_t arrived = 0;  // A mask of warps.
    uint32_t site = 0;     // Where they arrived.
    int votes = 0;
    int voters = 0;
    ThreadOrder::Meeting meeting;
    std::vector<std::pair<Warp*, BarrierArrival>> waiting;
  };

  void ReleaseIfComplete(Barrier& barrier);
  void FailAsStuck(bool spinning);
  std::string_view WhyStuck(const Warp& warp, bool spinning) const;

  const Launch& launch_;
  const Operation& operation_;
  LaunchResult& result_;
  Dimensions place_ = {};
  ThreadOrder order_;
  BlockMemory memory_;
  std::vector<Warp> warps_;
  uint32_t live_warps_ = 0;
  std::array<Barrier, 16> barriers_;
  uint32_t gathering_warps_ = 0;
  Mbarriers mbarriers_;
  RegisterPool register_pool_;
  bool dependents_started_early_ = false;
  int64_t instructions_without_progress_ = 0;
  int rounds_of_polling_ = 0;
  absl::Status status_;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_H_
