#include "tests/gpu_emulator/machine/mbarriers.h"

#include <bit>

#include "common/status.h"
#include "tests/gpu_emulator/machine/block.h"

namespace quire::emulator {

namespace {

constexpr uint64_t kMark = 0x6D62'6172'7269'6572;
constexpr uint32_t kMaxCount = (1 << 20) - 1;

MemoryRequest RequestFor(int lane, uint64_t address) {
  return {lane, address, sizeof(kMark), sizeof(kMark), Space::kShared};
}

}  // namespace

void Mbarriers::Initialise(Warp& warp, int lane, uint64_t address,
                           uint32_t count) {
  if (count == 0 || count > kMaxCount) {
    return warp.Fail(lane, fmt::format("the count is {}, not within 1 to {}",
                                       count, kMaxCount));
  }
  warp.block().memory().Store(warp, RequestFor(lane, address), &kMark);
  objects_[address] = {.expected = count, .pending = count};
}

void Mbarriers::Arrive(Warp& warp, LaneMask lanes, uint64_t address) {
  Object* object = Find(warp, lanes, address);
  if (object == nullptr) return;
  const uint32_t count = std::popcount(lanes);
  if (count > object->pending || !object->previous_phase_seen) {
    return warp.Fail(std::countr_zero(lanes),
                     "too many arrivals: it enters the mbarrier's next phase "
                     "before any wait has seen the last one complete");
  }
  warp.block().order().Arrive(warp.index(), lanes, object->arrived);
  warp.block().NoteProgress();
  object->pending -= count;
  if (object->pending != 0) return;
  ++object->phase;
  object->pending = object->expected;
  object->previous_phase_seen = false;
  object->completed = object->arrived;
}

bool Mbarriers::TryWait(Warp& warp, LaneMask lanes, uint64_t address,
                        uint32_t parity) {
  if (parity > 1) warp.Fail(std::countr_zero(lanes), "a parity is 0 or 1");
  Object* object = Find(warp, lanes, address);
  if (object == nullptr || parity == object->phase % 2) return false;
  object->previous_phase_seen = true;
  warp.block().order().Depart(warp.index(), object->completed);
  return true;
}

Mbarriers::Object* Mbarriers::Find(Warp& warp, LaneMask lanes,
                                   uint64_t address) {
  // The last lane reads for all, as it is seldom the one that initialised.
  const int lane = kWarpSize - 1 - std::countl_zero(lanes);
  uint64_t mark = 0;
  warp.block().memory().Load(warp, RequestFor(lane, address), &mark);
  const auto found = objects_.find(address);
  if (mark == kMark && found != objects_.end()) return &found->second;
  warp.Fail(lane, "no mbarrier is there, or it has been overwritten");
  return nullptr;
}

}  // namespace quire::emulator
