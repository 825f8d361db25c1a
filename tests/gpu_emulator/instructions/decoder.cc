#include "tests/gpu_emulator/instructions/decoder.h"

#include <algorithm>
#include <bit>

#include "common/status.h"
#include "tests/gpu_emulator/instructions/float_format.h"

namespace quire::emulator {

Decoder::Decoder(Symbols& symbols, const Function& function,
                 const Statement& statement)
    : symbols_(symbols),
      function_(function),
      statement_(statement),
      modifiers_(statement.modifiers) {}

bool Decoder::Take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::TakeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (Take(choice)) return &choice - choices.begin();
  }
  return -1;
}

int Decoder::RequireOneOf(std::initializer_list<std::string_view> choices) {
  const int index = TakeOneOf(choices);
  if (index >= 0) return index;
  std::string names;
  for (const std::string_view choice : choices)
    names += fmt::format(" .{}", choice);
  Fail("unknown form: only these are emulated:" + names);
  return 0;
}

Type Decoder::TakeType() {
  for (const std::string& modifier : modifiers_) {
    if (const std::optional<Type> type = ParseType(modifier)) {
      Take(modifier);
      return *type;
    }
  }
  Fail("unknown type");
  return {};
}

Space Decoder::TakeSpace() {
  if (Take("global")) return Space::kGlobal;
  if (Take("const")) return Space::kConstant;
  if (Take("shared") || Take("shared::cta")) return Space::kShared;
  if (Take("local")) return Space::kLocal;
  const bool parameter =
      TakeOneOf({"param", "param::entry", "param::func"}) >= 0;
  return parameter ? Space::kParameter : Space::kGeneric;
}

int Decoder::TakeVectorSize() { return 1 << (TakeOneOf({"v2", "v4"}) + 1); }

bool Decoder::HasFloatType() const {
  return std::any_of(modifiers_.begin(), modifiers_.end(),
                     [](const std::string& name) {
                       return ParseType(name).value_or(Type()).is_float();
                     });
}

const Operand& Decoder::Peek() const {
  static const auto* const none = new Operand();
  return HasOperand() ? statement_.operands[next_] : *none;
}

const Operand& Decoder::NextOperand() {
  if (!HasOperand()) Fail("too few operands");
  const Operand& operand = Peek();
  ++next_;
  return operand;
}

std::vector<Operand> Decoder::NextList(size_t count) {
  const Operand& operand = NextOperand();
  std::vector<Operand> items =
      operand.kind == Operand::kList ? operand.items : std::vector{operand};
  if (items.empty() || (count != 0 && items.size() != count)) {
    Fail(fmt::format("an operand has {} elements", items.size()));
    items.resize(std::max<size_t>(count, 1));
  }
  return items;
}

std::vector<Row> Decoder::Destinations(size_t count) {
  std::vector<Row> rows;
  for (const Operand& item : NextList(count))
    rows.push_back(DestinationRow(item));
  return rows;
}

std::vector<Row> Decoder::Sources(Type type, size_t count) {
  std::vector<Row> rows;
  for (const Operand& item : NextList(count))
    rows.push_back(SourceRow(item, type));
  return rows;
}

uint64_t Decoder::Immediate() {
  const Operand& operand = NextOperand();
  if (operand.kind != Operand::kInteger) Fail("an operand must be an integer");
  return operand.value;
}

AddressOperand Decoder::MemoryAddress(Space space) {
  const Operand& operand = NextOperand();
  if (operand.kind != Operand::kAddress) Fail("an operand must be an address");
  AddressOperand address{
      .base = symbols_.Constant(0), .offset = operand.value, .space = space};
  if (operand.name.empty()) return address;
  if (const auto symbol = Resolve(operand)) {
    address.base = registers_.read.emplace_back(symbol->row);
    address.narrow = symbol->bits == 32;
    address.in_register = symbol->space == Space::kRegister;
    if (!address.in_register) address.space = symbol->space;
  }
  return address;
}

uint32_t Decoder::Label(const Operand& operand) {
  const auto target =
      symbols_.FindLabel(function_, statement_.scope, operand.name);
  if (!target) Fail(fmt::format("unknown label {}", operand.name));
  return target.value_or(0);
}

std::optional<Symbols::Symbol> Decoder::Resolve(const Operand& operand,
                                                uint64_t offset) {
  auto symbol =
      symbols_.Find(function_, statement_.scope, operand.name, offset);
  if (!symbol) Fail(fmt::format("unknown operand '{}'", operand.name));
  return symbol;
}

Row Decoder::DestinationRow(const Operand& operand) {
  if (operand.name == "_") return kSinkRow;
  const auto symbol = Resolve(operand);
  if (symbol && symbol->space != Space::kRegister)
    Fail("a destination must be a register");
  return registers_.written.emplace_back(symbol ? symbol->row : kSinkRow);
}

Row Decoder::SourceRow(const Operand& operand, Type type) {
  return registers_.read.emplace_back(ValueRow(operand, type));
}

Row Decoder::ValueRow(const Operand& operand, Type type) {
  if (operand.kind == Operand::kInteger) {
    // Any other number than 0 is a true predicate.
    return symbols_.Constant(type.kind == Type::kPredicate ? operand.value != 0
                                                           : operand.value);
  }
  if (operand.kind == Operand::kFloat32 || operand.kind == Operand::kFloat64) {
    const FloatFormat written = operand.kind == Operand::kFloat32 ? kF32 : kF64;
    const bool as_written = !type.is_float() || type.format == written;
    return symbols_.Constant(
        as_written
            ? operand.value
            : EncodeFloat(DecodeFloat(operand.value, written), type.format));
  }
  if (operand.negated) Fail("this operand cannot be negated");
  const auto symbol = Resolve(operand, operand.value);
  return symbol ? symbol->row : kSinkRow;
}

Predicate Decoder::ConditionOf(const Operand& operand) {
  Operand plain = operand;
  plain.negated = false;
  return {SourceRow(plain, {Type::kPredicate, 1}), operand.negated};
}

Action Decoder::Fail(std::string_view problem) {
  status_.Update(Unimplemented("`{}` (PTX line {}): {}", statement_.text,
                               statement_.line, problem));
  return nullptr;
}

absl::StatusOr<Instruction> Decoder::Finish(Action action) {
  registers_.is_copy = statement_.opcode == "mov" &&
                       registers_.read.size() == 1 &&
                       registers_.written.size() == 1;
  Instruction instruction{.action = std::move(action),
                          .members = members_,
                          .statement = &statement_,
                          .registers = registers_};
  if (!statement_.guard.name.empty())
    instruction.guard = ConditionOf(statement_.guard);
  if (!modifiers_.empty())
    Fail(fmt::format("unknown modifier .{}", modifiers_[0]));
  if (HasOperand()) Fail("too many operands");
  QUIRE_RETURN_IF_ERROR(status_);
  return instruction;
}

}  // namespace quire::emulator
