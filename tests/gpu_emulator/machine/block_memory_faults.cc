// How BlockMemory words the faults that it finds.

#include <algorithm>

#include "common/status.h"
#include "tests/gpu_emulator/machine/block.h"
#include "tests/gpu_emulator/machine/block_memory.h"

namespace quire::emulator {

namespace {

std::string DescribeIn(const std::vector<Region>& regions, uint64_t offset,
                       std::string_view space) {
  const auto distance = [offset](const Region& region) -> uint64_t {
    if (offset < region.offset) return region.offset - offset;
    return std::max(offset + 1, region.offset + region.bytes) -
           (region.offset + region.bytes);
  };
  const auto nearest = std::min_element(regions.begin(), regions.end(),
                                        [&](const Region& a, const Region& b) {
                                          return distance(a) < distance(b);
                                        });
  if (nearest == regions.end()) {
    return fmt::format("{} address {}", space, offset);
  }
  return fmt::format("offset {} of {}-byte {} variable {}",
                     static_cast<int64_t>(offset - nearest->offset),
                     nearest->bytes, space, nearest->name);
}

}  // namespace

void BlockMemory::Refuse(Warp& warp, MemoryRequest request,
                         std::string_view problem) {
  warp.Fail(request.lane,
            fmt::format("{}: {} bytes at {}", problem, request.bytes,
                        Describe(request.address)));
}

void BlockMemory::ReportRace(Warp& warp, MemoryRequest request, bool write,
                             const Access& rival, bool rival_writes) {
  const char* kind = "race between warps";
  const char* missing = "a barrier";
  std::string other;
  if (!order_.InThisLaunch(rival.actor)) {
    const bool previous = order_.WaitWouldOrder(rival);
    kind = previous ? "race with an earlier kernel" : "race between streams";
    missing = previous ? "griddepcontrol.wait" : "a wait";
    other = device_memory_.history().NameOf(rival.actor);
  } else {
    other = warp.block().Describe(rival.thread, rival.site);
    if (rival.strength == Access::kInFlight) {
      kind = "race with a copy in flight";
      missing = "a cp.async wait for its group";
    } else if (rival.actor != order_.actor()) {
      kind = "race between blocks";
      missing = "a fence and a flag";
      other = "another block's " + other;
    } else if (rival.thread / kWarpSize == warp.index()) {
      kind = "race within a warp";
      missing = "__syncwarp";
    }
  }
  warp.Fail(
      request.lane,
      fmt::format("{}: it {} {}, which {} {}, without {} between them", kind,
                  write ? "writes" : "reads", Describe(request.address), other,
                  rival_writes ? "writes" : "reads", missing));
}

std::string BlockMemory::Describe(uint64_t address) const {
  const uint64_t offset = address & kOffsetMask;
  switch (SpaceAt(address)) {
    case Space::kShared:
      return DescribeIn(shared_regions_, offset, "shared");
    case Space::kLocal:
      return DescribeIn(program_.local_variables, offset, "local");
    case Space::kParameter:
      return DescribeIn(program_.parameters, offset, "parameter");
    default:
      return device_memory_.Describe(address);
  }
}

}  // namespace quire::emulator
