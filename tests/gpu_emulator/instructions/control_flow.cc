// Branches, calls, endings, register counts, and the order of dependent
// launches.

#include <bit>

#include "common/status.h"
#include "tests/gpu_emulator/instructions/decoder.h"
#include "tests/gpu_emulator/instructions/system_calls.h"
#include "tests/gpu_emulator/machine/block.h"

namespace quire::emulator {

namespace {

Action Branch(Decoder& decoder) {
  decoder.Take("uni");
  return [target = decoder.Label(decoder.NextOperand())](
             Warp& warp, LaneMask lanes) { warp.Jump(lanes, target); };
}

Action BranchByIndex(Decoder& decoder) {
  decoder.RequireOneOf({"idx"});
  decoder.Take("uni");
  const Row index = decoder.Source(kU32Type);
  const std::string& table = decoder.NextOperand().name;
  std::vector<uint32_t> targets;
  for (const Scope& scope : decoder.function().scopes) {
    if (!scope.branch_tables.contains(table)) continue;
    for (const Operand& label : scope.branch_tables.at(table)) {
      targets.push_back(decoder.Label(label));
    }
  }
  return [=](Warp& warp, LaneMask lanes) {
    for (const int lane : Lanes(lanes)) {
      const uint32_t i = warp[index][lane];
      if (i >= targets.size())
        return warp.Fail(lane, "the index is past the table");
      warp.Jump(1U << lane, targets[i]);
    }
  };
}

// The local memory of a parenthesised list of .param variables.
std::vector<Region> TakeParameters(Decoder& decoder) {
  std::vector<Region> regions;
  if (decoder.Peek().kind != Operand::kList) return regions;
  for (const Operand& item : decoder.NextOperand().items) {
    const Variable* variable =
        decoder.Resolve(item).value_or(Symbols::Symbol()).variable;
    if (variable == nullptr) {
      decoder.Fail("only .param variables can be passed");
      continue;
    }
    regions.push_back({item.name, decoder.symbols().FrameOffset(*variable),
                       static_cast<uint64_t>(variable->bytes)});
  }
  return regions;
}

MemoryRequest RequestFor(int lane, const Region& region) {
  return {lane, WindowOf(Space::kLocal) + region.offset,
          static_cast<int>(region.bytes)};
}

void CopyParameters(Warp& warp, int lane, const std::vector<Region>& from,
                    const std::vector<Region>& to) {
  for (size_t i = 0; i < from.size(); ++i) {
    std::vector<std::byte> bytes(std::max(from[i].bytes, to[i].bytes));
    warp.block().memory().Load(warp, RequestFor(lane, from[i]), bytes.data());
    warp.block().memory().Store(warp, RequestFor(lane, to[i]), bytes.data());
  }
}

std::vector<Region> FrameOf(Symbols& symbols,
                            const std::vector<Variable>& variables) {
  std::vector<Region> regions;
  regions.reserve(variables.size());
  for (const Variable& variable : variables) {
    regions.push_back({variable.name, symbols.FrameOffset(variable),
                       static_cast<uint64_t>(variable.bytes)});
  }
  return regions;
}

Action CallSystem(SystemCall call, const std::vector<Region>& arguments) {
  return [=](Warp& warp, LaneMask lanes) {
    for (const int lane : Lanes(lanes)) {
      std::vector<uint64_t> values(arguments.size());
      for (size_t i = 0; i < values.size(); ++i) {
        MemoryRequest request = RequestFor(lane, arguments[i]);
        request.bytes = std::min<int>(request.bytes, sizeof(uint64_t));
        warp.block().memory().Load(warp, request, &values[i]);
      }
      call(warp, lane, values);
    }
  };
}

// A function returns to its call, which finds this in the return address, takes
// the results and moves on.
constexpr uint64_t kReturned = uint64_t{1} << 32;

Action Call(Decoder& decoder) {
  decoder.Take("uni");
  const std::vector<Region> results = TakeParameters(decoder);
  const std::string& name = decoder.NextOperand().name;
  const std::vector<Region> arguments = TakeParameters(decoder);
  if (const SystemCall call = FindSystemCall(name, arguments.size())) {
    return CallSystem(call, arguments);
  }
  Symbols& symbols = decoder.symbols();
  const Function* function = symbols.FindFunction(name);
  if (function == nullptr || function->parameters.size() != arguments.size() ||
      function->results.size() != results.size()) {
    return decoder.Fail(fmt::format("unknown call of {}", name));
  }
  if (!symbols.AddCall(decoder.function(), *function)) {
    return decoder.Fail("recursion is not emulated");
  }
  const Symbols::Callee callee = symbols.Place(*function);
  const std::vector<Region> parameters = FrameOf(symbols, function->parameters);
  const std::vector<Region> returned = FrameOf(symbols, function->results);
  return [=](Warp& warp, LaneMask lanes) {
    LaneMask calling = 0;
    for (const int lane : Lanes(lanes)) {
      uint64_t& return_address = warp[callee.return_address][lane];
      if (return_address == kReturned) {
        CopyParameters(warp, lane, returned, results);
      } else {
        CopyParameters(warp, lane, arguments, parameters);
        calling |= 1U << lane;
      }
      return_address = warp.site();
    }
    if (calling != 0) warp.Jump(calling, callee.entry);
  };
}

Action Exit(Decoder&) {
  return [](Warp& warp, LaneMask lanes) { warp.Exit(lanes); };
}

Action Return(Decoder& decoder) {
  decoder.Take("uni");
  if (decoder.function().is_kernel) return Exit(decoder);
  const Row row = decoder.symbols().Place(decoder.function()).return_address;
  return [row](Warp& warp, LaneMask lanes) {
    for (const int lane : Lanes(lanes)) {
      warp.Jump(1U << lane, std::exchange(warp[row][lane], kReturned));
    }
  };
}

Action Trap(Decoder&) {
  return [](Warp& warp, LaneMask lanes) {
    warp.Fail(std::countr_zero(lanes), "trap");
  };
}

Action Sleep(Decoder& decoder) {
  decoder.Source(decoder.TakeType());
  return [](Warp&, LaneMask) {};
}

Action SetRegisterCount(Decoder& decoder) {
  const bool increases = decoder.RequireOneOf({"dec", "inc"}) == 1;
  decoder.RequireOneOf({"u32"});
  const int count = decoder.Immediate();
  if (count < 24 || count > 256 || count % RegisterPool::kStep != 0) {
    decoder.Fail("the count must be a multiple of 8 from 24 to 256");
  }
  return WholeWarp(decoder, [=](Warp& warp) {
    RegisterPool& pool = warp.block().register_pool();
    const int current = pool.CountOf(warp.index());
    if (current == 0) {
      warp.Fail(0, "it needs __launch_bounds__ with a number of blocks");
    } else if (increases ? count < current : count > current) {
      warp.Fail(0, fmt::format("the thread has {} registers", current));
    } else if (!pool.TrySetCount(warp.index(), count)) {
      warp.Jump(kAllLanes, warp.site());
      warp.Yield("deadlock: the block never has so many registers free");
    }
  });
}

Action ControlDependentLaunch(Decoder& decoder) {
  const bool wait = decoder.RequireOneOf({"wait", "launch_dependents"}) == 0;
  return [wait](Warp& warp, LaneMask lanes) {
    if (wait) return warp.block().order().GridWait(warp.index(), lanes);
    for (const int lane : Lanes(lanes))
      warp.block().LetDependentsStart(warp.ThreadOf(lane));
  };
}

}  // namespace

void AddControlInstructions(InstructionSet& set) {
  set.general.insert({
      {"bra", Branch},
      {"brx", BranchByIndex},
      {"call", Call},
      {"exit", Exit},
      {"griddepcontrol", ControlDependentLaunch},
      {"nanosleep", Sleep},
      {"ret", Return},
      {"setmaxnreg", SetRegisterCount},
      {"trap", Trap},
  });
}

}  // namespace quire::emulator
