// Instructions with which lanes exchange registers or wait for each other. Only
// the barriers order memory: PTX promises that of no other.

#include <bit>

#include "tests/gpu_emulator/instructions/decoder.h"
#include "tests/gpu_emulator/machine/block.h"

namespace quire::emulator {

namespace {

Row TakeMembers(Decoder& decoder) {
  decoder.RequireOneOf({"sync"});
  const Row members = decoder.Source(kU32Type);
  decoder.RequireLanes(members);
  return members;
}

// The lane that a shuffle reads, or -1 if that is outside the lane's segment.
int ShuffleSource(int mode, int lane, uint32_t b, uint32_t c) {
  const int offset = b & 31;
  const int segment = c >> 8 & 31;
  const int first = lane & segment;
  const int bound = first | (c & 31 & ~segment);
  if (mode == 0) return lane - offset >= bound ? lane - offset : -1;
  const int source = mode == 1   ? lane + offset
                     : mode == 2 ? lane ^ offset
                                 : first | (offset & ~segment);
  return source <= bound ? source : -1;
}

Action Shuffle(Decoder& decoder) {
  const int mode = decoder.RequireOneOf({"up", "down", "bfly", "idx"});
  const Type type = decoder.TakeType();
  const std::vector<Row> to = decoder.Destinations();
  const Row a = decoder.Source(type);
  const Row b = decoder.Source(kU32Type);
  const Row c = decoder.Source(kU32Type);
  const Row members = TakeMembers(decoder);
  return [=](Warp& warp, LaneMask lanes) {
    const LaneValues values = warp[a];
    for (const int lane : Lanes(lanes)) {
      const int source =
          ShuffleSource(mode, lane, warp[b][lane], warp[c][lane]);
      const int read = source < 0 ? lane : source;
      // What an absent lane gives is undefined: make it NaN.
      const bool present = HasLane(lanes & warp[members][lane], read);
      warp[to[0]][lane] = present ? values[read] : ~uint64_t{0};
      if (to.size() > 1) warp[to[1]][lane] = source >= 0;
    }
  };
}

Action Vote(Decoder& decoder) {
  const int mode = decoder.RequireOneOf({"all", "any", "uni", "ballot"});
  decoder.TakeType();
  const Row to = decoder.Destination();
  const Predicate condition = decoder.Condition();
  const Row members = TakeMembers(decoder);
  return [=](Warp& warp, LaneMask lanes) {
    const LaneMask all_votes = warp.LanesWhere(condition);
    for (const int lane : Lanes(lanes)) {
      const LaneMask voters = lanes & warp[members][lane];
      const LaneMask yes = all_votes & voters;
      const uint32_t results[] = {yes == voters, yes != 0,
                                  yes == voters || yes == 0, yes};
      warp[to][lane] = results[mode];
    }
  };
}

Action Match(Decoder& decoder) {
  const bool all = decoder.RequireOneOf({"any", "all"}) == 1;
  const Type type = decoder.TakeType();
  const std::vector<Row> to = decoder.Destinations();
  const Row a = decoder.Source(type);
  const Row members = TakeMembers(decoder);
  return [=](Warp& warp, LaneMask lanes) {
    const LaneValues values = warp[a];
    for (const int lane : Lanes(lanes)) {
      const LaneMask peers = lanes & warp[members][lane];
      LaneMask same = 0;
      for (const int peer : Lanes(peers)) {
        if (type.Truncate(values[peer] ^ values[lane]) == 0) same |= 1U << peer;
      }
      warp[to[0]][lane] = !all || same == peers ? same : 0;
      if (to.size() > 1) warp[to[1]][lane] = same == peers;
    }
  };
}

Action Reduce(Decoder& decoder) {
  const int operation =
      decoder.RequireOneOf({"add", "min", "max", "and", "or", "xor"});
  const Type type = decoder.TakeType();
  if (type.is_float()) decoder.Fail("unknown type");
  const Row to = decoder.Destination();
  const Row a = decoder.Source(type);
  const Row members = TakeMembers(decoder);
  return [=](Warp& warp, LaneMask lanes) {
    const LaneValues values = warp[a];
    for (const int lane : Lanes(lanes)) {
      int64_t x = type.Extend(values[lane]);
      for (const int peer :
           Lanes(lanes & warp[members][lane] & ~(1U << lane))) {
        const int64_t y = type.Extend(values[peer]);
        const int64_t results[] = {x + y, std::min(x, y), std::max(x, y),
                                   x & y, x | y,          x ^ y};
        x = results[operation];
      }
      warp[to][lane] = x;
    }
  };
}

Action ActiveMask(Decoder& decoder) {
  decoder.TakeType();
  return [to = decoder.Destination()](Warp& warp, LaneMask lanes) {
    for (const int lane : Lanes(lanes)) warp[to][lane] = lanes;
  };
}

Action SyncWarp(Decoder& decoder) {
  return [members = TakeMembers(decoder)](Warp& warp, LaneMask lanes) {
    // Groups with different masks may be here at once.
    while (lanes != 0) {
      const LaneMask group = warp[members][std::countr_zero(lanes)];
      warp.block().order().SyncLanes(warp.index(), group);
      lanes &= ~group;
    }
  };
}

Action Barrier(Decoder& decoder) {
  if (decoder.Take("warp")) return SyncWarp(decoder);
  decoder.Take("cta");
  const bool aligned =
      decoder.Take("aligned") || decoder.statement().opcode == "bar";
  enum Kind { kSync, kArrive, kReduce };
  const int kind = decoder.RequireOneOf({"sync", "arrive", "red"});
  const int reduction =
      kind == kReduce ? decoder.RequireOneOf({"popc", "and", "or"}) : 0;
  if (kind == kReduce) decoder.TakeType();
  const Row to = kind == kReduce ? decoder.Destination() : kSinkRow;
  const Row id = decoder.Source(kU32Type);
  const bool counted =
      decoder.statement().operands.size() == (kind == kReduce ? 4 : 2);
  const Row threads =
      counted ? decoder.Source(kU32Type) : decoder.symbols().Constant(0);
  const Predicate condition =
      kind == kReduce ? decoder.Condition() : Predicate();
  decoder.RequireWholeWarp();
  return [=](Warp& warp, LaneMask lanes) {
    const int lane = std::countr_zero(lanes);
    BarrierArrival arrival{
        .barrier = static_cast<uint32_t>(warp[id][lane]),
        .threads = static_cast<uint32_t>(warp[threads][lane]),
        .waits = kind != kArrive,
        // With a count, it may join producers to consumers.
        .aligned = aligned && !counted};
    if (kind == kReduce) {
      arrival.votes = std::popcount(warp.LanesWhere(condition) & lanes);
      arrival.on_release = [&warp, to, reduction](int votes, int voters) {
        const int results[] = {votes, votes == voters, votes != 0};
        warp[to].fill(results[reduction]);
      };
    }
    warp.block().Arrive(warp, std::move(arrival));
  };
}

}  // namespace

void AddWarpInstructions(InstructionSet& set) {
  set.general.insert({
      {"activemask", ActiveMask},
      {"bar", Barrier},
      {"barrier", Barrier},
      {"match", Match},
      {"redux", Reduce},
      {"shfl", Shuffle},
      {"vote", Vote},
  });
}

}  // namespace quire::emulator
