#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_MBARRIERS_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_MBARRIERS_H_

#include <cstdint>
#include <map>

#include "tests/gpu_emulator/machine/thread_order.h"
#include "tests/gpu_emulator/machine/warp.h"

namespace quire::emulator {

// A block's mbarrier objects. Shared memory holds only a mark for each, through
// which a use is checked like any read of what its initialisation wrote.
//
// Addresses are generic. Several lanes act together if they name one object.
class Mbarriers {
 public:
  void StartBlock() { objects_.clear(); }

  void Initialise(Warp& warp, int lane, uint64_t address, uint32_t count);

  // Each lane arrives once, and releases its accesses.
  void Arrive(Warp& warp, LaneMask lanes, uint64_t address);

  // Whether the latest phase of that parity is complete. If so, the warp
  // acquires what its arrivals released.
  bool TryWait(Warp& warp, LaneMask lanes, uint64_t address, uint32_t parity);

 private:
  struct Object {
    uint32_t expected = 0;
    uint32_t pending = 0;
    uint32_t phase = 0;
    bool previous_phase_seen = true;
    ThreadOrder::Meeting arrived;
    ThreadOrder::Meeting completed;  // Without the current phase's arrivals.
  };

  // Null once it has failed the block.
  Object* Find(Warp& warp, LaneMask lanes, uint64_t address);

  std::map<uint64_t, Object> objects_;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_MBARRIERS_H_
