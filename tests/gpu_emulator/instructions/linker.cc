#include "tests/gpu_emulator/instructions/linker.h"

#include <cstring>

#include "common/status.h"
#include "tests/gpu_emulator/instructions/decoder.h"
#include "tests/gpu_emulator/memory/transfer.h"

namespace quire::emulator {

namespace {

const InstructionSet& Instructions() {
  static const InstructionSet* const instructions = [] {
    auto* set = new InstructionSet();
    for (const auto add :
         {AddBitInstructions, AddComparisons, AddControlInstructions,
          AddConversions, AddFloatInstructions, AddIntegerInstructions,
          AddMatrixMoves, AddMatrixProduct, AddMbarrierInstructions,
          AddMemoryInstructions, AddWarpInstructions, AddWarpgroupProduct}) {
      add(*set);
    }
    return set;
  }();
  return *instructions;
}

absl::StatusOr<Instruction> Decode(Symbols& symbols, const Function& function,
                                   const Statement& statement) {
  Decoder decoder(symbols, function, statement);
  const InstructionSet& set = Instructions();
  const auto& decoders =
      decoder.HasFloatType() && set.floating.contains(statement.opcode)
          ? set.floating
          : set.general;
  const auto found = decoders.find(statement.opcode);
  return decoder.Finish(found != decoders.end()
                            ? found->second(decoder)
                            : decoder.Fail("unknown opcode"));
}

absl::StatusOr<std::vector<std::byte>> InitialBytes(
    const Variable& variable, const GlobalAddresses& globals) {
  std::vector<std::byte> bytes(variable.bytes);
  const size_t size = variable.type.bytes();
  for (size_t i = 0; i < variable.initializer.size(); ++i) {
    const Operand& element = variable.initializer[i];
    const bool named = element.kind == Operand::kName;
    if (element.kind == Operand::kList || (i + 1) * size > bytes.size() ||
        (named && !globals.contains(element.name))) {
      return Unimplemented("unknown kind of initializer for {}", variable.name);
    }
    const uint64_t value =
        element.value + (named ? globals.at(element.name) : 0);
    std::memcpy(&bytes[i * size], &value, size);
  }
  return bytes;
}

}  // namespace

absl::StatusOr<GlobalAddresses> LoadGlobals(const Module& module,
                                            const Operation& operation,
                                            DeviceMemory& memory) {
  GlobalAddresses globals;
  for (const Variable& variable : module.variables) {
    if (variable.space == Space::kShared) continue;
    QUIRE_ASSIGN_OR_RETURN(const Allocation* allocation,
                           memory.Allocate(operation.device, variable.bytes));
    globals[variable.name] = allocation->base;
  }
  Transfer transfer(memory, operation);
  for (const Variable& variable : module.variables) {
    if (variable.space == Space::kShared) continue;
    QUIRE_ASSIGN_OR_RETURN(const auto bytes, InitialBytes(variable, globals));
    QUIRE_RETURN_IF_ERROR(
        transfer.Write(bytes.data(), bytes.size(), globals[variable.name]));
  }
  return globals;
}

absl::StatusOr<Program> LinkKernel(const Module& module,
                                   const std::string& name,
                                   const GlobalAddresses& globals) {
  const auto kernel = module.functions.find(name);
  if (kernel == module.functions.end() || !kernel->second.is_kernel) {
    return NotFound("the PTX has no kernel {}", name);
  }
  if (const auto& unknown = kernel->second.unknown_directives;
      !unknown.empty()) {
    return Unimplemented("unknown directive {}", unknown[0]);
  }
  static const auto* const final_return =
      new Statement{.opcode = "ret", .text = "ret"};
  Program program{.kernel = &kernel->second};
  Symbols symbols(module, globals, program);
  // The list grows as calls are decoded.
  for (size_t placed = 0; placed < symbols.functions().size(); ++placed) {
    const Function& function = *symbols.functions()[placed];
    for (size_t i = 0; i <= function.statements.size(); ++i) {
      const Statement& statement = i < function.statements.size()
                                       ? function.statements[i]
                                       : *final_return;
      QUIRE_ASSIGN_OR_RETURN(program.code.emplace_back(),
                             Decode(symbols, function, statement));
    }
  }
  symbols.Finish();
  return program;
}

}  // namespace quire::emulator
