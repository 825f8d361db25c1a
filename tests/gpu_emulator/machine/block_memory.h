#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_MEMORY_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_MEMORY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tests/gpu_emulator/machine/launch.h"
#include "tests/gpu_emulator/machine/thread_order.h"
#include "tests/gpu_emulator/machine/warp.h"
#include "tests/gpu_emulator/memory/device_memory.h"

namespace quire::emulator {

// Of a generic address: its place in its state space, and that space.
inline constexpr uint64_t kOffsetMask = (uint64_t{1} << kWindowShift) - 1;
constexpr Space SpaceAt(uint64_t address) {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if ((address & ~kOffsetMask) == WindowOf(space)) return space;
  }
  return Space::kGlobal;
}

// One thread's access, to a generic address.
struct MemoryRequest {
  int lane = 0;
  uint64_t address = 0;
  int bytes = 0;
  int alignment = 1;
  // Where the instruction says that the address lies.
  Space space = Space::kGeneric;
  Access::Strength strength = Access::kWeak;
  // Through the read-only cache, which does not see this kernel's writes.
  bool read_only = false;
  // The read of an atomic update. Its write stands for both, so whoever follows
  // the latest update follows them all.
  bool updates = false;
};

// What each lane moves in one instruction.
inline constexpr int kMostAccessBytes = 16;
using LaneBytes = std::byte[kWarpSize][kMostAccessBytes];

// Memory as the threads of a block see it. Every access is checked; one that
// fails the check fails the block and does nothing.
class BlockMemory {
 public:
  BlockMemory(const Launch& launch, int device, DeviceMemory& device_memory,
              ThreadOrder& order, int threads);

  void StartBlock();

  void Load(Warp& warp, const MemoryRequest& request, void* into);
  void Store(Warp& warp, const MemoryRequest& request, const void* from);

  // The same for several lanes, whose requests differ only in their address.
  void Load(Warp& warp, MemoryRequest request, const LaneValues& addresses,
            LaneMask lanes, LaneBytes& into);
  void Store(Warp& warp, MemoryRequest request, const LaneValues& addresses,
             LaneMask lanes, const LaneBytes& from);

  // An asynchronous copy lands as late as it may: when its own thread waits for
  // its group. Until then its bytes may not be touched.
  void StartCopies(Warp& warp, int bytes, const LaneValues& addresses,
                   LaneMask lanes, const LaneBytes& from);
  void CommitCopies(uint32_t thread);
  void WaitForCopies(Warp& warp, int lane, uint32_t groups_left);

  // wgmma's read of the 16 bytes at each of `offsets` in shared memory. Nobody
  // may change them until all four warps have waited for it.
  void LoadForProduct(Warpgroup warps, std::span<const uint32_t> offsets,
                      std::byte* into);

 private:
  static constexpr int kLineBytes = Shadow::kLineBytes;

  // A variable or an allocation.
  struct Extent {
    bool Holds(const MemoryRequest& request) const {
      return request.address - base < size &&
             request.address - base + request.bytes <= size;
    }
    std::byte* BytesAt(uint64_t address, uint32_t thread) const {
      return data + (address - origin) + thread * thread_stride;
    }

    uint64_t base = 0;  // A generic address.
    uint64_t size = 0;
    uint64_t origin = 0;  // The address at which `data` and `shadow` begin.
    std::byte* data = nullptr;
    uint64_t thread_stride = 0;
    Shadow shadow;  // None if only one thread sees it, or if none writes it.
    bool starts_initialised = false;
  };

  struct Copy {
    uint64_t offset = 0;
    int bytes = 0;
    uint32_t group = 0;
    uint32_t site = 0;
  };

  struct CopyQueue {
    uint32_t committed_groups = 0;
    std::vector<Copy> in_flight;
  };

  struct ProductRead {
    uint32_t time = 0;  // 0 for none.
    uint32_t site = 0;
  };

  template <typename Use>
  void ForEachLane(Warp& warp, MemoryRequest& request,
                   const LaneValues& addresses, LaneMask lanes, const Use& use);

  // These return null, or false, once they have failed the block.
  const Extent* Locate(Warp& warp, const MemoryRequest& request);
  bool CheckAddress(Warp& warp, const MemoryRequest& request);
  bool LookUp(Warp& warp, MemoryRequest request, Extent& extent);
  bool CheckRead(Warp& warp, const MemoryRequest& request, const Cell& cell,
                 uint8_t quarters, bool starts_initialised);

  void CheckProductRead(Warpgroup warps, const MemoryRequest& request);
  void CheckProductsHaveRead(Warp& warp, const MemoryRequest& request);
  void ReportUnfencedWrite(Warp& warp, const MemoryRequest& request,
                           const Access& write);

  void Refuse(Warp& warp, MemoryRequest request, std::string_view problem);
  Access AccessBy(const Warp& warp, const MemoryRequest& request) const;
  void ReportRace(Warp& warp, MemoryRequest request, bool write,
                  const Access& rival, bool rival_writes);
  std::string Describe(uint64_t address) const;

  const Program& program_;
  int device_;
  DeviceMemory& device_memory_;
  ThreadOrder& order_;
  std::array<Extent, 4> recent_;  // For each window.
  std::vector<std::byte> parameters_;
  std::vector<std::byte> local_;  // One thread's after another's.
  std::vector<Region> shared_regions_;
  std::vector<std::byte> shared_;
  std::unique_ptr<Cell[]> shared_cells_;
  Shadow shared_shadow_;
  std::vector<CopyQueue> copies_;  // One a thread.
  // By warpgroup, the latest for each line of shared memory.
  std::vector<std::vector<ProductRead>> product_reads_;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_BLOCK_MEMORY_H_
