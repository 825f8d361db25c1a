#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_THREAD_ORDER_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_THREAD_ORDER_H_

#include <array>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "tests/gpu_emulator/machine/block_clock.h"
#include "tests/gpu_emulator/machine/program.h"
#include "tests/gpu_emulator/memory/shadow.h"

namespace quire::emulator {

inline constexpr int kMaxWarps = 32;

// Which earlier accesses a thread of the running block is ordered after: by
// program order, barriers, warp syncs, fences with flags, and stream order.
// Running in lockstep orders nothing, as a device does not promise it.
class ThreadOrder {
 public:
  // What all lanes of a warp are ordered after.
  struct Knowledge {
    BlockClock accesses;
    BlockClock proxy_fenced;  // Those that a fence.proxy.async has followed.
    Times products = {};      // Each warp's wgmma operations that are complete.
  };

  // What the threads at a barrier or an mbarrier bring to it.
  struct Meeting {
    Knowledge known;
    bool grid_waited = false;
  };

  ThreadOrder(const History& history, Actor first_actor, StreamClock follows,
              const StreamClock& follows_after_wait, int warps);

  void StartBlock(Actor actor);

  Actor actor() const { return actor_; }
  uint32_t now() const { return now_; }
  // Moves the time on, and returns one that is later than every access so far.
  uint32_t Tick() { return ++now_; }
  bool InThisLaunch(Actor actor) const { return actor >= first_actor_; }

  bool Precedes(const Access& earlier, uint32_t thread) const {
    if (!InThisLaunch(earlier.actor)) {
      return history_.FinishedBy(
          earlier.actor, GridWaited(thread) ? follows_after_wait_ : follows_);
    }
    if (earlier.actor == actor_ &&
        InBlock(earlier.thread, earlier.time, thread)) {
      return true;
    }
    return !acquired_.empty() && WasPublished(earlier, thread);
  }

  // Whether griddepcontrol.wait would have ordered an access of another launch.
  bool WaitWouldOrder(const Access& earlier) const {
    return history_.FinishedBy(earlier.actor, follows_after_wait_);
  }

  void SyncLanes(int warp, LaneMask lanes);
  void Arrive(int warp, LaneMask lanes, Meeting& meeting);
  void Depart(int warp, const Meeting& meeting);

  // wgmma reads through the async proxy. It sees a write only if a proxy fence,
  // by any thread, is ordered between the two.
  void FenceProxy(int warp, LaneMask lanes);
  bool ReachesAsyncProxy(const Access& write, int warp) const {
    const Knowledge& known = warps_[warp].known;
    return write.strength != Access::kInFlight &&
           known.accesses.Covers(write) && known.proxy_fenced.Covers(write);
  }

  // For each warp, a time before which all its writes reach the async proxy for
  // `count` warps from `first`. It settles most writes with one comparison.
  Times TimesThatReachAsyncProxy(int first, int count) const;

  // The wgmma operations that `warp` issued before `time` are complete.
  void RetireProducts(int warp, uint32_t time) {
    warps_[warp].known.products[warp] = time;
  }
  bool ProductPrecedes(int issuer, uint32_t time, int warp) const {
    return time < warps_[warp].known.products[issuer];
  }

  void GridWait(int warp, LaneMask lanes) { warps_[warp].grid_waited |= lanes; }
  bool GridWaited(uint32_t thread) const {
    return (warps_[thread / kWarpSize].grid_waited >> thread % kWarpSize & 1) !=
           0;
  }

  // A strong write to `flag` publishes what preceded the fences that it
  // follows, and a strong read of it acquires that. Only a fence that is
  // `device_wide` reaches other blocks.
  void Fence(uint32_t thread, bool device_wide);
  void Publish(uint32_t thread, uint64_t flag);
  void Acquire(uint32_t thread, uint64_t flag);

 private:
  struct WarpState {
    Knowledge known;
    std::array<Times, kWarpSize> lanes = {};  // What each lane knows of others.
    LaneMask grid_waited = 0;
  };

  // What one thread was ordered after when it fenced.
  struct Fenced {
    uint32_t time = 0;
    BlockClock accesses;
    Times lanes = {};
  };

  // The accesses of its own block that one write to a flag published.
  struct Release {
    bool device_wide = false;
    size_t number = 0;  // Among the flag's.
    BlockClock accesses;
  };

  struct Flag {
    size_t count = 0;
    std::map<Actor, std::vector<Release>> releases;
  };

  struct Acquisition {
    uint32_t time = 0;
    size_t releases = 0;  // How many of the flag's it saw.
  };

  bool InBlock(uint32_t earlier, uint32_t time, uint32_t thread) const {
    const WarpState& warp = warps_[thread / kWarpSize];
    return earlier == thread || warp.known.accesses.Covers(earlier, time) ||
           (earlier / kWarpSize == thread / kWarpSize &&
            time < warp.lanes[thread % kWarpSize][earlier % kWarpSize]);
  }
  // Adds to `clock` all that any of `lanes` has done or is ordered after.
  void AddAccessesKnownTo(int warp, LaneMask lanes, BlockClock& clock);
  bool WasPublished(const Access& earlier, uint32_t thread) const;

  const History& history_;
  Actor first_actor_;
  Actor actor_ = 0;
  StreamClock follows_;
  StreamClock follows_after_wait_;
  // It runs on from block to block, so that what one knew tells the next
  // nothing.
  uint32_t now_ = 1;
  std::vector<WarpState> warps_;
  // The latest, by thread and reach.
  std::map<std::pair<uint32_t, bool>, Fenced> fences_;
  std::map<uint64_t, Flag> flags_;  // By address.
  // By flag and thread.
  std::map<std::pair<uint64_t, uint32_t>, std::vector<Acquisition>> acquired_;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_THREAD_ORDER_H_
