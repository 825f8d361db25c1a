// A PTX module as it is written. Names are not yet resolved, and nothing here
// knows what an opcode means.

#ifndef QUIRE_TESTS_GPU_EMULATOR_PTX_SYNTAX_H_
#define QUIRE_TESTS_GPU_EMULATOR_PTX_SYNTAX_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/gpu_emulator/ptx/type.h"

namespace quire::emulator {

enum class Space {
  kGeneric,
  kRegister,
  kGlobal,
  kConstant,
  kShared,
  kLocal,
  kParameter
};

struct Operand {
  enum Kind {
    kName,     // `name`, plus `value` as an offset.
    kInteger,  // `value`.
    kFloat32,  // `value` holds the bits.
    kFloat64,
    kAddress,  // [`name` + `value`]; the name may be empty.
    kList,     // {a, b}, (a, b) or a|b.
  };

  Kind kind = kInteger;
  std::string name;
  uint64_t value = 0;
  bool negated = false;  // !name
  std::vector<Operand> items;
};

struct Variable {
  std::string name;
  Space space = Space::kRegister;
  Type type;
  int64_t bytes = 0;  // 0 for an array with no size.
  int alignment = 1;
  int numbered = 0;                  // name<N> declares name0 to name(N-1).
  std::vector<Operand> initializer;  // One an element.
};

struct Statement {
  Operand guard;  // A name, if there is a guard.
  std::string opcode;
  std::vector<std::string> modifiers;
  std::vector<Operand> operands;
  int scope = 0;
  int line = 0;
  std::string text;
};

// What one pair of braces declares.
struct Scope {
  int parent = -1;
  std::vector<Variable> variables;
  std::map<std::string, int> labels;  // To the index of a statement.
  std::map<std::string, std::vector<Operand>> branch_tables;
};

struct Function {
  std::string name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  int max_threads = 0;  // From __launch_bounds__; 0 for no bound.
  int min_blocks = 0;   // Likewise.
  std::array<int, 3> required_threads = {};  // Zeros if any shape will do.
  std::vector<std::string> unknown_directives;
  std::vector<Scope> scopes;  // The first is the body.
  std::vector<Statement> statements;
};

struct Module {
  int target = 0;  // 90 for sm_90.
  std::vector<Variable> variables;
  std::map<std::string, Function> functions;  // Those with a body.
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_PTX_SYNTAX_H_
