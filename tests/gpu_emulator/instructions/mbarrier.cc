// mbarrier objects within one block, waited for by parity.

#include <bit>

#include "tests/gpu_emulator/instructions/lanewise.h"
#include "tests/gpu_emulator/machine/block.h"

namespace quire::emulator {

namespace {

AddressOperand TakeObject(Decoder& decoder) {
  decoder.RequireOneOf({"b64"});
  return decoder.MemoryAddress(decoder.TakeSpace());
}

// Calls `use(group, address)` for each group of lanes that name one object and
// agree in the register `operand`.
template <typename Use>
void ForEachObject(Warp& warp, LaneMask lanes, const AddressOperand& object,
                   std::optional<Row> operand, const Use& use) {
  while (lanes != 0) {
    const int first = std::countr_zero(lanes);
    const LaneValues& bases = warp[object.base];
    const LaneValues& values = warp[operand.value_or(object.base)];
    LaneMask group = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const uint32_t difference =
          (bases[lane] ^ bases[first]) | (values[lane] ^ values[first]);
      group |= LaneMask{difference == 0} << lane;
    }
    use(group & lanes, object.GenericAddress(warp, first));
    lanes &= ~group;
  }
}

Action Initialise(Decoder& decoder) {
  const AddressOperand object = TakeObject(decoder);
  const Row count = decoder.Source(kU32Type);
  return [=](Warp& warp, LaneMask lanes) {
    for (const int lane : Lanes(lanes)) {
      warp.block().mbarriers().Initialise(
          warp, lane, object.GenericAddress(warp, lane), warp[count][lane]);
    }
  };
}

Action Arrive(Decoder& decoder) {
  decoder.Take("release");
  decoder.Take("cta");
  decoder.Destination();  // The state, which no emulated wait takes.
  return [object = TakeObject(decoder)](Warp& warp, LaneMask lanes) {
    ForEachObject(warp, lanes, object, {}, [&](LaneMask group, uint64_t at) {
      warp.block().mbarriers().Arrive(warp, group, at);
    });
  };
}

Action TryWait(Decoder& decoder) {
  decoder.RequireOneOf({"parity"});
  decoder.Take("acquire");
  decoder.Take("cta");
  const Row complete = decoder.Destination();
  const AddressOperand object = TakeObject(decoder);
  const Row parity = decoder.Source(kU32Type);
  if (decoder.HasOperand()) decoder.Source(kU32Type);  // A time limit.
  return [=](Warp& warp, LaneMask lanes) {
    ForEachObject(
        warp, lanes, object, parity, [&](LaneMask group, uint64_t at) {
          const bool done = warp.block().mbarriers().TryWait(
              warp, group, at, warp[parity][std::countr_zero(group)]);
          SetLanes(warp[complete], group, [done](int) { return done; });
          if (!done)
            warp.Yield("deadlock: the mbarrier's phase can never complete");
        });
  };
}

Action Mbarrier(Decoder& decoder) {
  constexpr InstructionSet::Decode kForms[] = {Initialise, Arrive, TryWait};
  return kForms[decoder.RequireOneOf({"init", "arrive", "try_wait"})](decoder);
}

}  // namespace

void AddMbarrierInstructions(InstructionSet& set) {
  set.general.insert({"mbarrier", Mbarrier});
}

}  // namespace quire::emulator
