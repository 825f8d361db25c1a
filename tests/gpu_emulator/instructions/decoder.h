#ifndef QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_DECODER_H_
#define QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_DECODER_H_

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tests/gpu_emulator/instructions/symbols.h"
#include "tests/gpu_emulator/machine/warp.h"

namespace quire::emulator {

// [register + offset] in a state space.
struct AddressOperand {
  uint64_t GenericAddress(Warp& warp, int lane) const {
    const uint64_t address = warp[base][lane] + offset;
    return WindowOf(space) +
           (narrow ? static_cast<uint32_t>(address) : address);
  }

  Row base = kSinkRow;
  uint64_t offset = 0;
  bool in_register = false;  // Else every lane has the same.
  bool narrow = false;       // The register has 32 bits.
  Space space = Space::kGeneric;
};

// Takes one statement apart for the function that knows its opcode. Modifiers
// and operands are used up as they are asked for, and any left over are an
// error, so nothing that the emulator does not model is silently ignored. After
// an error the results are harmless placeholders.
class Decoder {
 public:
  Decoder(Symbols& symbols, const Function& function,
          const Statement& statement);

  // Modifiers.

  bool Take(std::string_view modifier);
  // The index of the one of `choices` that is there, or -1.
  int TakeOneOf(std::initializer_list<std::string_view> choices);
  int RequireOneOf(std::initializer_list<std::string_view> choices);
  Type TakeType();  // The first that is left.
  Space TakeSpace();
  int TakeVectorSize();
  bool HasFloatType() const;

  // Operands, in order. Immediates are converted to `type`.

  bool HasOperand() const { return next_ < statement_.operands.size(); }
  const Operand& Peek() const;
  const Operand& NextOperand();
  Row Destination() { return DestinationRow(NextOperand()); }
  Row Source(Type type) { return SourceRow(NextOperand(), type); }
  // A list of `count`, or of any length for 0. One alone is a list too.
  std::vector<Row> Destinations(size_t count = 0);
  std::vector<Row> Sources(Type type, size_t count = 0);
  Predicate Condition() { return ConditionOf(NextOperand()); }
  uint64_t Immediate();
  AddressOperand MemoryAddress(Space space);
  uint32_t Label(const Operand& operand);
  std::optional<Symbols::Symbol> Resolve(const Operand& operand,
                                         uint64_t offset = 0);

  // The lanes in the mask that `members` holds must arrive together.
  void RequireLanes(Row members) { members_ = members; }
  void RequireWholeWarp() { RequireLanes(symbols_.Constant(kAllLanes)); }

  // Leaves the operands taken so far out of the instruction's RegisterUse.
  void ForgetRegisterUse() { registers_ = {}; }

  Action Fail(std::string_view problem);

  // Checks that everything was used.
  absl::StatusOr<Instruction> Finish(Action action);

  Symbols& symbols() { return symbols_; }
  const Function& function() const { return function_; }
  const Statement& statement() const { return statement_; }

 private:
  Row DestinationRow(const Operand& operand);
  Row SourceRow(const Operand& operand, Type type);
  Row ValueRow(const Operand& operand, Type type);
  Predicate ConditionOf(const Operand& operand);
  std::vector<Operand> NextList(size_t count);

  Symbols& symbols_;
  const Function& function_;
  const Statement& statement_;
  std::vector<std::string> modifiers_;
  size_t next_ = 0;
  std::optional<Row> members_;
  RegisterUse registers_;
  absl::Status status_;
};

// Wraps the action of an instruction that needs all 32 lanes.
template <typename Run>
Action WholeWarp(Decoder& decoder, Run run) {
  decoder.RequireOneOf({"sync"});
  decoder.RequireOneOf({"aligned"});
  decoder.RequireWholeWarp();
  return [run = std::move(run)](Warp& warp, LaneMask lanes) {
    if (lanes == kAllLanes) return run(warp);
    warp.Fail(std::countr_zero(lanes), "it needs all 32 lanes of the warp");
  };
}

// How to decode each opcode. Some have a second decoder, for float types.
struct InstructionSet {
  using Decode = Action (*)(Decoder&);
  std::map<std::string_view, Decode> general;
  std::map<std::string_view, Decode> floating;
};

void AddBitInstructions(InstructionSet& set);
void AddComparisons(InstructionSet& set);
void AddControlInstructions(InstructionSet& set);
void AddConversions(InstructionSet& set);
void AddFloatInstructions(InstructionSet& set);
void AddIntegerInstructions(InstructionSet& set);
void AddMatrixMoves(InstructionSet& set);
void AddMatrixProduct(InstructionSet& set);
void AddMbarrierInstructions(InstructionSet& set);
void AddMemoryInstructions(InstructionSet& set);
void AddWarpInstructions(InstructionSet& set);
void AddWarpgroupProduct(InstructionSet& set);

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_INSTRUCTIONS_DECODER_H_
