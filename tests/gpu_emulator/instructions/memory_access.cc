// Loads, stores, atomics, asynchronous copies and fences.

#include <bit>
#include <cstring>
#include <utility>

#include "tests/gpu_emulator/instructions/float_format.h"
#include "tests/gpu_emulator/instructions/lanewise.h"
#include "tests/gpu_emulator/machine/block.h"
#include "tests/gpu_emulator/machine/traffic.h"

namespace quire::emulator {

namespace {

struct Semantics {
  void FenceIfRelease(Warp& warp, int lane) const {
    if (releases) warp.block().order().Fence(warp.ThreadOf(lane), device_wide);
  }

  Access::Strength strength = Access::kWeak;
  bool releases = false;
  bool device_wide = true;
};

Semantics TakeSemantics(Decoder& decoder) {
  decoder.Take("weak");
  const bool device_wide = decoder.TakeOneOf({"cta", "gpu", "sys"}) != 0;
  const bool releases = decoder.TakeOneOf({"release", "acq_rel"}) >= 0;
  const bool strong =
      releases || decoder.TakeOneOf({"volatile", "relaxed", "acquire"}) >= 0;
  return {strong ? Access::kStrong : Access::kWeak, releases, device_wide};
}

// They change only speed. Returns whether a cache-policy operand follows.
bool TakeCacheHints(Decoder& decoder) {
  decoder.TakeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.TakeOneOf({"L1::evict_normal", "L1::evict_unchanged",
                     "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  decoder.TakeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  return decoder.Take("L2::cache_hint");
}

// Each lane's generic address. It also counts the traffic.
LaneValues Addresses(const AddressOperand& operand, Warp& warp, LaneMask lanes,
                     int bytes, bool write) {
  LaneValues addresses;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    addresses[lane] = operand.GenericAddress(warp, lane);
  }
  CountTraffic(addresses, lanes, bytes, write,
               warp.block().counters(warp.site()));
  return addresses;
}

// What a load or a store moves.
struct Shape {
  explicit Shape(Decoder& decoder)
      : semantics(TakeSemantics(decoder)),
        has_policy(TakeCacheHints(decoder)),
        space(decoder.TakeSpace()),
        elements(decoder.TakeVectorSize()),
        type(decoder.TakeType()),
        bytes(elements * type.bytes()) {
    if (bytes == 0 || bytes > kMostAccessBytes)
      decoder.Fail("unknown size of access");
  }

  MemoryRequest RequestIn(Space named) const {
    return {0, 0, bytes, bytes, named, semantics.strength};
  }

  Semantics semantics;
  bool has_policy;
  Space space;
  int elements;
  Type type;
  int bytes;
};

Action Load(Decoder& decoder) {
  const bool read_only =
      decoder.Take("nc") || decoder.statement().opcode == "ldu";
  const Shape shape(decoder);
  const std::vector<Row> to = decoder.Destinations(shape.elements);
  const AddressOperand from = decoder.MemoryAddress(shape.space);
  if (shape.has_policy) decoder.Source(kU64Type);
  MemoryRequest request = shape.RequestIn(from.space);
  request.read_only = read_only;
  const auto unpack = [=](const std::byte* data, int element) {
    uint64_t value;
    const int offset = element * shape.type.bytes();
    std::memcpy(&value, data + offset / 8 * 8, sizeof(value));
    return shape.type.Extend(value >> offset % 8 * 8);
  };
  // Every lane finds the same in a kernel's parameter.
  const bool uniform = from.space == Space::kParameter && !from.in_register;
  return [=](Warp& warp, LaneMask lanes) {
    const LaneMask reading = uniform ? lanes & -lanes : lanes;
    LaneBytes data = {};
    warp.block().memory().Load(
        warp, request, Addresses(from, warp, reading, shape.bytes, false),
        reading, data);
    for (int i = 0; i < shape.elements; ++i) {
      const uint64_t first = unpack(data[std::countr_zero(lanes)], i);
      SetLanes(warp[to[i]], lanes, [&](int lane) {
        return uniform ? first : unpack(data[lane], i);
      });
    }
  };
}

Action Store(Decoder& decoder) {
  const Shape shape(decoder);
  const AddressOperand to = decoder.MemoryAddress(shape.space);
  const std::vector<Row> from = decoder.Sources(shape.type, shape.elements);
  if (shape.has_policy) decoder.Source(kU64Type);
  return [=](Warp& warp, LaneMask lanes) {
    uint64_t words[kWarpSize][2] = {};
    for (int i = 0; i < shape.elements; ++i) {
      const int offset = i * shape.type.bytes();
      for (int lane = 0; lane < kWarpSize; ++lane) {
        words[lane][offset / 8] |= shape.type.Truncate(warp[from[i]][lane])
                                   << offset % 8 * 8;
      }
    }
    LaneBytes data;
    std::memcpy(data, words, sizeof(data));
    if (shape.semantics.releases) {
      for (const int lane : Lanes(lanes))
        shape.semantics.FenceIfRelease(warp, lane);
    }
    warp.block().memory().Store(warp, shape.RequestIn(to.space),
                                Addresses(to, warp, lanes, shape.bytes, true),
                                lanes, data);
  };
}

enum Atomic {
  kAdd,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kIncrement,
  kDecrement,
  kExchange,
  kCompareAndSwap
};

uint64_t AddFloats(uint64_t a, uint64_t b, Type type) {
  uint64_t sum = 0;
  for (int shift = 0; shift < type.bits; shift += type.format.bits()) {
    sum |= EncodeFloat(DecodeFloat(a >> shift, type.format) +
                           DecodeFloat(b >> shift, type.format),
                       type.format)
           << shift;
  }
  return sum;
}

uint64_t Update(Atomic operation, Type type, uint64_t old, uint64_t b,
                uint64_t c) {
  const bool below = type.Less(old, b);
  switch (operation) {
    case kAdd:
      return type.is_float() ? AddFloats(old, b, type) : old + b;
    case kMin:
      return below ? old : b;
    case kMax:
      return below ? b : old;
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kIncrement:
      return below ? old + 1 : 0;
    case kDecrement:
      return old == 0 || old > b ? b : old - 1;
    case kExchange:
      return b;
    case kCompareAndSwap:
      return old == b ? c : old;
  }
  return old;
}

template <bool kReturnsOld>
Action AtomicUpdate(Decoder& decoder) {
  const Semantics semantics = TakeSemantics(decoder);
  const Space space = decoder.TakeSpace();
  const auto operation = static_cast<Atomic>(decoder.RequireOneOf(
      {"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  decoder.Take("noftz");
  const Type type = decoder.TakeType();
  if (type.is_float() && operation != kAdd)
    decoder.Fail("unknown float atomic");
  const Row d = kReturnsOld ? decoder.Destination() : kSinkRow;
  const AddressOperand at = decoder.MemoryAddress(space);
  const Row b = decoder.Source(type);
  const Row c = operation == kCompareAndSwap ? decoder.Source(type) : kSinkRow;
  return [=](Warp& warp, LaneMask lanes) {
    const LaneValues addresses = Addresses(at, warp, lanes, type.bytes(), true);
    // Backwards, as no order is promised and code tends to assume the other.
    for (int lane = kWarpSize - 1; lane >= 0; --lane) {
      if (!HasLane(lanes, lane)) continue;
      const MemoryRequest request{.lane = lane,
                                  .address = addresses[lane],
                                  .bytes = type.bytes(),
                                  .alignment = type.bytes(),
                                  .space = at.space,
                                  .strength = Access::kStrong,
                                  .updates = true};
      uint64_t old = 0;
      warp.block().memory().Load(warp, request, &old);
      // Only global memory's f32 adder has no subnormals.
      const bool flushes =
          type.format == kF32 && SpaceAt(addresses[lane]) == Space::kGlobal;
      const auto flush = [&](uint64_t x) {
        return flushes ? FlushToZero(x, kF32) : x;
      };
      const uint64_t updated =
          flush(Update(operation, type, flush(type.Extend(old)),
                       flush(type.Extend(warp[b][lane])), warp[c][lane]));
      semantics.FenceIfRelease(warp, lane);
      warp.block().memory().Store(warp, request, &updated);
      warp[d][lane] = old;
    }
  };
}

// Bytes past the source's size are filled with zeros and not read.
Action StartCopy(Decoder& decoder) {
  const bool whole_lines_only = decoder.RequireOneOf({"ca", "cg"}) == 1;
  decoder.RequireOneOf({"shared", "shared::cta"});
  decoder.RequireOneOf({"global"});
  const bool has_policy = TakeCacheHints(decoder);
  const AddressOperand to = decoder.MemoryAddress(Space::kShared);
  const AddressOperand from = decoder.MemoryAddress(Space::kGlobal);
  const int bytes = decoder.Immediate();
  if (bytes != 16 && (whole_lines_only || (bytes != 4 && bytes != 8))) {
    decoder.Fail("unknown size of copy");
  }
  Row source_size = decoder.symbols().Constant(bytes);
  bool size_is_a_skip_flag = false;
  if (decoder.statement().operands.size() > (has_policy ? 4 : 3)) {
    const Operand& size = decoder.Peek();
    size_is_a_skip_flag =
        size.kind == Operand::kName &&
        decoder.Resolve(size).value_or(Symbols::Symbol()).bits == 1;
    source_size = decoder.Source(kU32Type);
  }
  if (has_policy) decoder.Source(kU64Type);

  return [=](Warp& warp, LaneMask lanes) {
    uint32_t sizes[kWarpSize];
    LaneMask reading = 0;
    LaneMask whole = 0;
    for (const int lane : Lanes(lanes)) {
      sizes[lane] = warp[source_size][lane];
      if (size_is_a_skip_flag) sizes[lane] = (sizes[lane] & 1) != 0 ? 0 : bytes;
      if (std::cmp_greater(sizes[lane], bytes)) {
        return warp.Fail(lane, "the source size is larger than the copy");
      }
      if (sizes[lane] > 0) reading |= 1U << lane;
      if (std::cmp_equal(sizes[lane], bytes)) whole |= 1U << lane;
    }
    const LaneValues sources = Addresses(from, warp, reading, bytes, false);
    const LaneValues targets = Addresses(to, warp, lanes, bytes, true);
    BlockMemory& memory = warp.block().memory();
    LaneBytes data = {};
    memory.Load(warp, {0, 0, bytes, bytes, Space::kGlobal}, sources, whole,
                data);
    for (const int lane : Lanes(reading & ~whole)) {
      memory.Load(warp,
                  {lane, sources[lane], static_cast<int>(sizes[lane]), bytes,
                   Space::kGlobal},
                  data[lane]);
    }
    memory.StartCopies(warp, bytes, targets, lanes, data);
  };
}

Action AsynchronousCopy(Decoder& decoder) {
  decoder.RequireOneOf({"async"});
  const bool wait_all = decoder.Take("wait_all");
  const bool commits = wait_all || decoder.Take("commit_group");
  const bool wait_group = decoder.Take("wait_group");
  if (!commits && !wait_group) return StartCopy(decoder);
  const uint32_t groups_left = wait_group ? decoder.Immediate() : 0;
  return [=](Warp& warp, LaneMask lanes) {
    BlockMemory& memory = warp.block().memory();
    for (const int lane : Lanes(lanes)) {
      if (commits) memory.CommitCopies(warp.ThreadOf(lane));
      if (wait_all || wait_group) memory.WaitForCopies(warp, lane, groups_left);
    }
  };
}

Action FenceProxy(Decoder& decoder) {
  decoder.RequireOneOf({"async"});
  decoder.Take("shared::cta");
  return [](Warp& warp, LaneMask lanes) {
    warp.block().order().FenceProxy(warp.index(), lanes);
  };
}

Action Fence(Decoder& decoder) {
  if (decoder.Take("proxy")) return FenceProxy(decoder);
  const bool releases =
      decoder.TakeOneOf({"acquire", "release", "sc", "acq_rel"}) != 0;
  const Semantics semantics{
      .releases = releases,
      .device_wide = decoder.RequireOneOf({"cta", "gl", "gpu", "sys"}) != 0};
  return [semantics](Warp& warp, LaneMask lanes) {
    for (const int lane : Lanes(lanes)) semantics.FenceIfRelease(warp, lane);
  };
}

// Nothing reads the policy that it makes.
Action CreateCachePolicy(Decoder& decoder) {
  decoder.RequireOneOf({"fractional"});
  decoder.RequireOneOf({"L2::evict_last", "L2::evict_normal", "L2::evict_first",
                        "L2::evict_unchanged"});
  decoder.TakeOneOf({"L2::evict_first", "L2::evict_unchanged"});
  const Type type = decoder.TakeType();
  decoder.Destination();
  if (decoder.HasOperand()) decoder.Source(type);
  return [](Warp&, LaneMask) {};
}

// A prefetch of any address is harmless.
Action Prefetch(Decoder& decoder) {
  decoder.RequireOneOf({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
  decoder.MemoryAddress(decoder.TakeSpace());
  return [](Warp&, LaneMask) {};
}

}  // namespace

void AddMemoryInstructions(InstructionSet& set) {
  set.general.insert({
      {"atom", AtomicUpdate<true>},
      {"cp", AsynchronousCopy},
      {"createpolicy", CreateCachePolicy},
      {"fence", Fence},
      {"ld", Load},
      {"ldu", Load},
      {"membar", Fence},
      {"prefetch", Prefetch},
      {"red", AtomicUpdate<false>},
      {"st", Store},
  });
}

}  // namespace quire::emulator
