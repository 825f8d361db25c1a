// A kernel, and the functions that it calls, ready to run.

#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_PROGRAM_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_PROGRAM_H_

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/gpu_emulator/ptx/syntax.h"

namespace quire::emulator {

class Warp;

using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = 0xFFFFFFFF;

// One register of all 32 lanes. Constants and special registers get rows too,
// so that every operand is read the same way.
using Row = uint32_t;
inline constexpr Row kSinkRow = 0;   // Written and never read.
inline constexpr Row kCarryRow = 1;  // The condition code's carry flag.
inline constexpr Row kFirstFreeRow = 2;

struct Predicate {
  Row row = kSinkRow;
  bool negated = false;
};

// Where state spaces appear among generic addresses. Global ones are the same.
inline constexpr int kWindowShift = 56;
constexpr uint64_t WindowOf(Space space) {
  if (space == Space::kShared) return uint64_t{1} << kWindowShift;
  if (space == Space::kLocal) return uint64_t{2} << kWindowShift;
  return space == Space::kParameter ? uint64_t{3} << kWindowShift : 0;
}

// Executes an instruction for the lanes given, of which there is at least one.
using Action = std::function<void(Warp&, LaneMask)>;

// The rows that an instruction's operands name.
struct RegisterUse {
  std::vector<Row> read;
  std::vector<Row> written;
  bool is_copy = false;  // A mov from one row to another.
};

struct Instruction {
  Action action;
  std::optional<Predicate> guard;
  // Holds the mask of the lanes that must arrive before any executes it.
  std::optional<Row> members;
  const Statement* statement = nullptr;
  RegisterUse registers;
};

// A variable's place in its state space.
struct Region {
  std::string name;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// It points into its Module, which must outlive it.
struct Program {
  const Function* kernel = nullptr;
  std::vector<Instruction> code;

  Row rows = kFirstFreeRow;
  std::vector<std::pair<uint64_t, Row>> constants;
  std::map<std::string, Row> special_registers;

  std::vector<Region> parameters;
  uint64_t parameter_bytes = 0;
  std::vector<Region> local_variables;
  uint64_t local_bytes = 0;
  // Shared variables lie far apart here, so that an overrun hits none.
  std::vector<Region> shared_variables;
  uint64_t dynamic_shared_offset = 0;
  uint64_t static_shared_bytes = 0;  // As they would take on a device.
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_PROGRAM_H_
