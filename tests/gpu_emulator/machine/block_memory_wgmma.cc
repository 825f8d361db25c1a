// How BlockMemory checks wgmma's reads of shared memory. They last until a wait
// and are made by four warps at once, which is more than a cell remembers.

#include <cstring>

#include "common/rounding.h"
#include "common/status.h"
#include "tests/gpu_emulator/machine/block.h"
#include "tests/gpu_emulator/machine/block_memory.h"

namespace quire::emulator {

[[gnu::flatten]] void BlockMemory::LoadForProduct(
    Warpgroup warps, std::span<const uint32_t> offsets, std::byte* into) {
  const size_t warpgroup = warps[0].index() / kWarpgroupWarps;
  if (warpgroup >= product_reads_.size()) product_reads_.resize(warpgroup + 1);
  std::vector<ProductRead>& reads = product_reads_[warpgroup];
  reads.resize(DivideUp(shared_.size(), kLineBytes));
  const ProductRead read{order_.now(), warps[0].site()};

  const Times fenced =
      order_.TimesThatReachAsyncProxy(warps[0].index(), kWarpgroupWarps);
  const auto is_plainly_readable = [&](const Cell& cell, CellSpan) {
    const Access& write = cell.writes[0];
    return write.quarters == Cell::kWhole &&
           write.strength != Access::kInFlight &&
           write.time < fenced[write.thread / kWarpSize];
  };

  for (const uint32_t offset : offsets) {
    const MemoryRequest request{0, WindowOf(Space::kShared) + offset,
                                kLineBytes, kLineBytes, Space::kShared};
    if (!CheckAddress(warps[0], request)) return;
    if (!shared_shadow_.ForEachCell(offset, kLineBytes, /*overwrites=*/false,
                                    is_plainly_readable)) {
      CheckProductRead(warps, request);
    }
    reads[offset / kLineBytes] = read;
    std::memcpy(into, &shared_[offset], kLineBytes);
    into += kLineBytes;
  }
}

[[gnu::noinline]] void BlockMemory::CheckProductRead(
    Warpgroup warps, const MemoryRequest& request) {
  const auto check = [&](const Cell& cell, CellSpan span) {
    if ((span.quarters & ~cell.initialised) != 0) {
      Refuse(warps[0], request, "uninitialised read");
      return false;
    }
    for (const Access& write : cell.writes) {
      if (write.quarters == 0) continue;
      for (Warp& warp : warps) {
        if (order_.ReachesAsyncProxy(write, warp.index())) continue;
        ReportUnfencedWrite(warp, request, write);
        return false;
      }
    }
    return true;
  };
  shared_shadow_.ForEachCell(request.address & kOffsetMask, request.bytes,
                             /*overwrites=*/false, check);
}

void BlockMemory::ReportUnfencedWrite(Warp& warp, const MemoryRequest& request,
                                      const Access& write) {
  if (write.strength == Access::kInFlight ||
      !order_.Precedes(write, warp.ThreadOf(0))) {
    return ReportRace(warp, request, /*write=*/false, write,
                      /*rival_writes=*/true);
  }
  warp.Fail(0, fmt::format("race between proxies: it reads {}, which {} "
                           "writes, without fence.proxy.async between them",
                           Describe(request.address),
                           warp.block().Describe(write.thread, write.site)));
}

void BlockMemory::CheckProductsHaveRead(Warp& warp,
                                        const MemoryRequest& request) {
  const uint64_t line = (request.address & kOffsetMask) / kLineBytes;
  for (size_t warpgroup = 0; warpgroup < product_reads_.size(); ++warpgroup) {
    if (product_reads_[warpgroup].empty()) continue;
    const ProductRead& read = product_reads_[warpgroup][line];
    if (read.time == 0) continue;
    for (int i = 0; i < kWarpgroupWarps; ++i) {
      const int reader = warpgroup * kWarpgroupWarps + i;
      if (order_.ProductPrecedes(reader, read.time, warp.index())) continue;
      return warp.Fail(
          request.lane,
          fmt::format("race with a wgmma in flight: it writes {}, which {} "
                      "reads, without that warp's wgmma.wait_group and then a "
                      "barrier between them",
                      Describe(request.address),
                      warp.block().Describe(reader * kWarpSize, read.site)));
    }
  }
}

}  // namespace quire::emulator
