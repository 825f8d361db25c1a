#include "tests/gpu_emulator/machine/block_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "common/rounding.h"
#include "common/status.h"
#include "tests/gpu_emulator/machine/block.h"

namespace quire::emulator {

namespace {

// Accesses are short, and a size known here makes a copy one instruction.
template <typename Use>
auto WithSize(int bytes, const Use& use) {
  if (bytes == 16) return use(16);
  if (bytes == 4) return use(4);
  return bytes == 8 ? use(8) : use(bytes);
}

}  // namespace

BlockMemory::BlockMemory(const Launch& launch, int device,
                         DeviceMemory& device_memory, ThreadOrder& order,
                         int threads)
    : program_(*launch.program),
      device_(device),
      device_memory_(device_memory),
      order_(order),
      parameters_(launch.parameters),
      local_(threads * program_.local_bytes),
      shared_regions_(program_.shared_variables),
      shared_(program_.dynamic_shared_offset + launch.dynamic_shared_bytes),
      shared_cells_(std::make_unique_for_overwrite<Cell[]>(
          Shadow::CellsFor(shared_.size()))),
      shared_shadow_(shared_cells_.get(), shared_.size()),
      copies_(threads) {
  if (launch.dynamic_shared_bytes > 0 || shared_regions_.empty()) {
    shared_regions_.push_back({"(dynamic)", program_.dynamic_shared_offset,
                               launch.dynamic_shared_bytes});
  }
}

void BlockMemory::StartBlock() {
  for (const Region& region : shared_regions_) {
    shared_shadow_.Reset(region.offset, region.bytes);
  }
  std::fill(local_.begin(), local_.end(), std::byte{0xFF});
  for (CopyQueue& queue : copies_) queue.in_flight.clear();
  for (std::vector<ProductRead>& reads : product_reads_) reads.clear();
}

bool BlockMemory::CheckAddress(Warp& warp, const MemoryRequest& request) {
  return Locate(warp, request) != nullptr;
}

void BlockMemory::Load(Warp& warp, const MemoryRequest& request, void* into) {
  const Extent* extent = Locate(warp, request);
  if (extent == nullptr) return;
  const uint32_t thread = warp.ThreadOf(request.lane);
  const std::byte* bytes = extent->BytesAt(request.address, thread);
  WithSize(request.bytes, [&](int size) { std::memcpy(into, bytes, size); });
  if (!extent->shadow) return;

  if (request.strength == Access::kStrong) {
    order_.Acquire(thread, request.address);
  }
  Access access = AccessBy(warp, request);
  const auto precedes = [&](const Access& earlier) {
    return order_.Precedes(earlier, thread);
  };
  extent->shadow.ForEachCell(
      request.address - extent->origin, request.bytes, /*overwrites=*/false,
      [&](Cell& cell, CellSpan span) {
        access.quarters = span.quarters;
        const Access* rival =
            request.updates ? nullptr : cell.Read(access, precedes);
        if (rival == nullptr) {
          return CheckRead(warp, request, cell, span.quarters,
                           extent->starts_initialised);
        }
        ReportRace(warp, request, /*write=*/false, *rival,
                   /*rival_writes=*/true);
        return false;
      });
}

inline bool BlockMemory::CheckRead(Warp& warp, const MemoryRequest& request,
                                   const Cell& cell, uint8_t quarters,
                                   bool starts_initialised) {
  if (!starts_initialised && (quarters & ~cell.initialised) != 0) {
    Refuse(warp, request, "uninitialised read");
    return false;
  }
  if (!request.read_only) return true;
  for (const Access& write : cell.writes) {
    if ((write.quarters & quarters) != 0 && order_.InThisLaunch(write.actor)) {
      Refuse(warp, request,
             "stale read: the read-only cache may miss this kernel's write");
      return false;
    }
  }
  return true;
}

void BlockMemory::Store(Warp& warp, const MemoryRequest& request,
                        const void* from) {
  if ((request.address & ~kOffsetMask) == WindowOf(Space::kParameter)) {
    return Refuse(warp, request, "a write to a kernel parameter");
  }
  const Extent* extent = Locate(warp, request);
  if (extent == nullptr) return;
  const uint32_t thread = warp.ThreadOf(request.lane);
  std::byte* bytes = extent->BytesAt(request.address, thread);
  const bool unchanged = WithSize(request.bytes, [&](int size) {
    const bool same = std::memcmp(bytes, from, size) == 0;
    std::memcpy(bytes, from, size);
    return same;
  });
  if (!extent->shadow) return;
  if (!unchanged) warp.block().NoteProgress();
  if (!product_reads_.empty() && SpaceAt(request.address) == Space::kShared) {
    CheckProductsHaveRead(warp, request);
  }

  if (request.strength == Access::kStrong) {
    order_.Publish(thread, request.address);
  }
  Access access = AccessBy(warp, request);
  const auto precedes = [&](const Access& earlier) {
    return order_.Precedes(earlier, thread);
  };
  extent->shadow.ForEachCell(
      request.address - extent->origin, request.bytes,
      /*overwrites=*/request.strength != Access::kStrong,
      [&](Cell& cell, CellSpan span) {
        access.quarters = span.quarters;
        const Access* rival = cell.Write(access, unchanged, precedes);
        if (rival == nullptr) return true;
        ReportRace(warp, request, /*write=*/true, *rival, cell.IsWrite(rival));
        return false;
      });
}

// Inlined whole, so that each common size of access gets a loop of its own.
template <typename Use>
[[gnu::flatten]] void BlockMemory::ForEachLane(Warp& warp,
                                               MemoryRequest& request,
                                               const LaneValues& addresses,
                                               LaneMask lanes, const Use& use) {
  if (lanes == 0) return;
  request.lane = std::countr_zero(lanes);
  request.address = addresses[request.lane];
  const Extent* first = Locate(warp, request);
  if (first == nullptr) return;
  if (SpaceAt(request.address) == Space::kGlobal) {
    // Global memory is seldom in the host's cache.
    for (const int lane : Lanes(lanes)) {
      const uint64_t offset = addresses[lane] - first->origin;
      if (offset >= first->size) continue;
      __builtin_prefetch(first->data + offset);
      first->shadow.ForEachCell(RoundDown(offset, Shadow::kLineBytes),
                                Shadow::kLineBytes, /*overwrites=*/false,
                                [](const Cell& cell, CellSpan) {
                                  __builtin_prefetch(&cell);
                                  return false;
                                });
    }
  }
  WithSize(request.bytes, [&](int size) {
    MemoryRequest own = request;
    own.bytes = size;
    for (const int lane : Lanes(lanes)) {
      own.lane = lane;
      own.address = addresses[lane];
      use(own);
    }
  });
}

void BlockMemory::Load(Warp& warp, MemoryRequest request,
                       const LaneValues& addresses, LaneMask lanes,
                       LaneBytes& into) {
  ForEachLane(warp, request, addresses, lanes, [&](const MemoryRequest& own) {
    Load(warp, own, into[own.lane]);
  });
}

void BlockMemory::Store(Warp& warp, MemoryRequest request,
                        const LaneValues& addresses, LaneMask lanes,
                        const LaneBytes& from) {
  ForEachLane(warp, request, addresses, lanes, [&](const MemoryRequest& own) {
    Store(warp, own, from[own.lane]);
  });
}

void BlockMemory::StartCopies(Warp& warp, int bytes,
                              const LaneValues& addresses, LaneMask lanes,
                              const LaneBytes& from) {
  // The bytes can move now, since nobody may look before they land.
  Store(warp, {0, 0, bytes, bytes, Space::kShared, Access::kInFlight},
        addresses, lanes, from);
  const uint32_t site = AccessBy(warp, {}).site;
  for (const int lane : Lanes(lanes)) {
    CopyQueue& queue = copies_[warp.ThreadOf(lane)];
    Copy& copy = queue.in_flight.emplace_back();
    copy = {addresses[lane] & kOffsetMask, bytes, queue.committed_groups, site};
  }
}

void BlockMemory::CommitCopies(uint32_t thread) {
  ++copies_[thread].committed_groups;
}

[[gnu::flatten]] void BlockMemory::WaitForCopies(Warp& warp, int lane,
                                                 uint32_t groups_left) {
  CopyQueue& queue = copies_[warp.ThreadOf(lane)];
  Access access = AccessBy(warp, {.lane = lane});
  auto copy = queue.in_flight.begin();
  for (; copy != queue.in_flight.end() &&
         copy->group + groups_left < queue.committed_groups;
       ++copy) {
    access.site = copy->site;
    shared_shadow_.ForEachCell(copy->offset, copy->bytes, /*overwrites=*/true,
                               [&](Cell& cell, CellSpan span) {
                                 access.quarters = span.quarters;
                                 cell.Overwrite(access);
                                 return true;
                               });
  }
  queue.in_flight.erase(queue.in_flight.begin(), copy);
}

inline const BlockMemory::Extent* BlockMemory::Locate(
    Warp& warp, const MemoryRequest& request) {
  if (request.space != Space::kGeneric &&
      (request.address & ~kOffsetMask) != WindowOf(request.space)) {
    Refuse(warp, request, "out of bounds, in another state space");
    return nullptr;
  }
  if ((request.address & (request.alignment - 1)) != 0) {
    Refuse(warp, request, "misaligned");
    return nullptr;
  }
  Extent& recent = recent_[(request.address >> kWindowShift) % recent_.size()];
  return recent.Holds(request) || LookUp(warp, request, recent) ? &recent
                                                                : nullptr;
}

[[gnu::noinline]] bool BlockMemory::LookUp(Warp& warp, MemoryRequest request,
                                           Extent& extent) {
  const Space space = SpaceAt(request.address);
  if (space == Space::kGlobal) {
    const absl::StatusOr<Allocation*> found =
        device_memory_.Resolve(device_, request.address, request.bytes);
    if (!found.ok()) {
      warp.Fail(request.lane, MessageOf(found.status()));
      return false;
    }
    const Allocation& allocation = **found;
    extent = {.base = allocation.base,
              .size = allocation.size,
              .origin = allocation.base,
              .data = allocation.data,
              .shadow = allocation.shadow(),
              .starts_initialised = allocation.device == kPinnedHost};
    return true;
  }

  const uint64_t window = WindowOf(space);
  const auto find_in = [&](const std::vector<Region>& regions) {
    return std::any_of(regions.begin(), regions.end(),
                       [&](const Region& region) {
                         extent.base = window + region.offset;
                         extent.size = region.bytes;
                         return extent.Holds(request);
                       });
  };
  bool found = false;
  if (space == Space::kShared) {
    extent = {
        .origin = window, .data = shared_.data(), .shadow = shared_shadow_};
    found = find_in(shared_regions_);
  } else if (space == Space::kLocal) {
    extent = {.origin = window,
              .data = local_.data(),
              .thread_stride = program_.local_bytes};
    found = find_in(program_.local_variables);
  } else {
    extent = {window, parameters_.size(), window, parameters_.data()};
    found = extent.Holds(request);
  }
  if (!found) Refuse(warp, request, "out of bounds");
  return found;
}

Access BlockMemory::AccessBy(const Warp& warp,
                             const MemoryRequest& request) const {
  return {.actor = order_.actor(),
          .time = order_.now(),
          .thread = static_cast<uint16_t>(warp.ThreadOf(request.lane)),
          .site = static_cast<uint16_t>(
              std::min(warp.site(), Access::kUnknownSite)),
          .strength = request.strength};
}

}  // namespace quire::emulator
