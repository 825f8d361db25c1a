#include "tests/gpu_emulator/ptx/parser.h"

#include <bit>
#include <cctype>
#include <cstdlib>

#include "common/status.h"
#include "tests/gpu_emulator/ptx/lexer.h"

namespace quire::emulator {

namespace {

std::optional<Space> SpaceOf(std::string_view directive) {
  if (directive == ".reg") return Space::kRegister;
  if (directive == ".global") return Space::kGlobal;
  if (directive == ".const") return Space::kConstant;
  if (directive == ".shared") return Space::kShared;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".param") return Space::kParameter;
  return std::nullopt;
}

bool IsNumber(std::string_view word) {
  return !word.empty() &&
         std::isdigit(static_cast<unsigned char>(word[0])) != 0;
}

std::string OnOneLine(std::string_view text) {
  std::string line;
  for (const char c : text) {
    const bool space = std::isspace(static_cast<unsigned char>(c)) != 0;
    if (!space || !line.ends_with(' ')) line += space ? ' ' : c;
  }
  return line;
}

// The first error skips to the end of the input, which ends every loop.
class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(SplitTokens(source)) {}

  absl::StatusOr<Module> Parse() {
    while (!AtEnd()) ParseModuleItem();
    QUIRE_RETURN_IF_ERROR(status_);
    return std::move(module_);
  }

 private:
  bool AtEnd() const { return next_ + 1 == tokens_.size(); }
  std::string_view Peek() const { return tokens_[next_].text; }
  std::string_view Next() { return AtEnd() ? Peek() : tokens_[next_++].text; }

  bool Accept(std::string_view text) {
    if (Peek() != text) return false;
    Next();
    return true;
  }

  void Expect(std::string_view text) {
    if (!Accept(text)) Fail(fmt::format("'{}'", text));
  }

  // For loops over a bracketed list.
  bool Closes(std::string_view bracket) {
    if (AtEnd()) Expect(bracket);
    return AtEnd() || Accept(bracket);
  }

  void Fail(std::string_view expected) {
    status_.Update(InvalidArgument("PTX line {}: expected {}, not '{}'",
                                   tokens_[next_].line, expected, Peek()));
    next_ = tokens_.size() - 1;
  }

  void SkipLine() {
    const int line = tokens_[next_].line;
    while (!AtEnd() && tokens_[next_].line == line) Next();
  }

  void SkipThrough(std::string_view text) {
    while (!Closes(text)) Next();
  }

  void ParseModuleItem() {
    const std::string_view word = Peek();
    if (Accept(".target")) {
      if (!Peek().starts_with("sm_")) return Fail("a target");
      module_.target =
          std::strtol(std::string(Peek().substr(3)).c_str(), nullptr, 10);
      SkipLine();
    } else if (word == ".version" || word == ".address_size" ||
               word == ".file") {
      SkipLine();
    } else if (word == ".section") {
      SkipThrough("}");
    } else if (word == ".pragma") {
      SkipThrough(";");
    } else if (word == ".visible" || word == ".extern" || word == ".weak") {
      Next();
    } else if (word == ".entry" || word == ".func") {
      ParseFunction();
    } else {
      ParseDeclaration(module_.variables);
    }
  }

  Operand ParseNumber() {
    const bool negative = Accept("-");
    if (!IsNumber(Peek())) Fail("a number");
    const std::string word(Next());
    const int radix_mark = word.size() > 2 ? std::tolower(word[1]) : 0;
    if (radix_mark == 'f' || radix_mark == 'd') {
      const uint64_t sign = uint64_t{negative} << (radix_mark == 'f' ? 31 : 63);
      return {.kind = radix_mark == 'f' ? Operand::kFloat32 : Operand::kFloat64,
              .value = std::strtoull(&word[2], nullptr, 16) ^ sign};
    }
    if (word.find('.') != std::string::npos) {
      const double value = std::strtod(word.c_str(), nullptr);
      return {.kind = Operand::kFloat64,
              .value = std::bit_cast<uint64_t>(negative ? -value : value)};
    }
    const uint64_t value = radix_mark == 'b'
                               ? std::strtoull(&word[2], nullptr, 2)
                               : std::strtoull(word.c_str(), nullptr, 0);
    return {.value = negative ? -value : value};
  }

  Operand ParseList(std::string_view close) {
    Operand list{.kind = Operand::kList};
    while (!Closes(close)) {
      list.items.push_back(ParseOperand());
      Accept(",");
    }
    return list;
  }

  Operand ParseOperand() {
    if (Accept("{")) return ParseList("}");
    if (Accept("(")) return ParseList(")");
    if (Accept("[")) {
      Operand address = ParseOperand();
      address.kind = Operand::kAddress;
      Expect("]");
      return address;
    }
    if (Peek() == "-" || IsNumber(Peek())) return ParseNumber();

    Operand operand{.kind = Operand::kName, .negated = Accept("!")};
    operand.name = Next();
    if (operand.name == "generic" && Accept("(")) {
      operand.name = Next();
      Expect(")");
    }
    while (Accept("+") || Peek() == "-") operand.value += ParseNumber().value;
    if (!Accept("|")) return operand;
    return {.kind = Operand::kList, .items = {operand, ParseOperand()}};
  }

  // The directives of a declaration, which all of its names share.
  Variable ParseVariableType() {
    Variable variable;
    const std::optional<Space> space = SpaceOf(Peek());
    if (!space) Fail("a declaration");
    Next();
    variable.space = space.value_or(Space::kRegister);
    int elements = 1;
    bool of_pointee = false;
    while (Peek().starts_with('.')) {
      if (Accept(".align")) {
        const int alignment = ParseNumber().value;
        if (!of_pointee) variable.alignment = alignment;
      } else if (Accept(".ptr")) {
        of_pointee = true;
        if (SpaceOf(Peek())) Next();
      } else if (Peek() == ".v2" || Peek() == ".v4") {
        elements = Next()[2] - '0';
      } else if (const std::optional<Type> type = ParseType(Peek().substr(1))) {
        variable.type = *type;
        Next();
      } else {
        Fail("a type");
      }
    }
    variable.bytes = elements * variable.type.bytes();
    variable.alignment = std::max<int>(variable.alignment, variable.bytes);
    return variable;
  }

  Variable ParseVariableName(Variable variable) {
    variable.name = Next();
    if (Accept("<")) {
      variable.numbered = ParseNumber().value;
      Expect(">");
    }
    while (Accept("[")) {
      variable.bytes *= Peek() == "]" ? 0 : ParseNumber().value;
      Expect("]");
    }
    if (Accept("=")) {
      const Operand value = ParseOperand();
      variable.initializer =
          value.kind == Operand::kList ? value.items : std::vector{value};
    }
    return variable;
  }

  void ParseDeclaration(std::vector<Variable>& variables) {
    const Variable type = ParseVariableType();
    do {
      variables.push_back(ParseVariableName(type));
    } while (Accept(","));
    Expect(";");
  }

  std::vector<Variable> ParseParameters() {
    std::vector<Variable> parameters;
    if (!Accept("(")) return parameters;
    while (!Closes(")")) {
      parameters.push_back(ParseVariableName(ParseVariableType()));
      Accept(",");
    }
    return parameters;
  }

  void ParseFunctionDirective(Function& function) {
    const std::string_view directive = Next();
    if (directive == ".pragma") return SkipThrough(";");
    std::array<int, 3> numbers = {1, 1, 1};
    for (int& number : numbers) {
      if (IsNumber(Peek())) number = ParseNumber().value;
      Accept(",");
    }
    if (directive == ".maxntid") {
      function.max_threads = numbers[0] * numbers[1] * numbers[2];
    } else if (directive == ".reqntid") {
      function.required_threads = numbers;
    } else if (directive == ".minnctapersm") {
      function.min_blocks = numbers[0];
    } else if (directive != ".maxnreg" && directive != ".noreturn") {
      function.unknown_directives.emplace_back(directive);
    }
  }

  void ParseFunction() {
    Function function{.is_kernel = Next() == ".entry"};
    function.results = ParseParameters();
    function.name = Next();
    function.parameters = ParseParameters();
    while (Peek().starts_with('.')) ParseFunctionDirective(function);
    if (Accept(";")) return;
    Expect("{");
    ParseScope(function, -1);
    const std::string name = function.name;
    module_.functions[name] = std::move(function);
  }

  void ParseScope(Function& function, int parent) {
    const int scope = function.scopes.size();
    function.scopes.push_back({.parent = parent});
    while (!Closes("}")) {
      if (Accept("{")) {
        ParseScope(function, scope);
      } else if (Peek() == ".loc") {
        SkipLine();
      } else if (Peek() == ".pragma" || Peek() == ";") {
        SkipThrough(";");
      } else if (Peek().starts_with('.')) {
        ParseDeclaration(function.scopes[scope].variables);
      } else if (tokens_[next_ + 1].text == ":") {
        ParseLabel(function.statements.size(), function.scopes[scope]);
      } else {
        function.statements.push_back(ParseStatement(scope));
      }
    }
  }

  void ParseLabel(int statement, Scope& scope) {
    const std::string name(Next());
    Expect(":");
    if (Accept(".branchtargets")) {
      scope.branch_tables[name] = ParseList(";").items;
    } else if (Peek() == ".callprototype") {
      SkipThrough(";");  // The indirect call itself is refused.
    } else {
      scope.labels[name] = statement;
    }
  }

  Statement ParseStatement(int scope) {
    Statement statement{.scope = scope, .line = tokens_[next_].line};
    const char* const begin = Peek().data();
    if (Accept("@")) statement.guard = ParseOperand();
    std::string name(Next());
    while (Peek().starts_with('.')) name += Next();
    size_t dot = name.find('.');
    statement.opcode = name.substr(0, dot);
    while (dot != std::string::npos) {
      const size_t start = dot + 1;
      dot = name.find('.', start);
      statement.modifiers.push_back(name.substr(start, dot - start));
    }
    statement.operands = ParseList(";").items;
    statement.text = OnOneLine({begin, tokens_[next_ - 1].text.data()});
    return statement;
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  Module module_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Module> ParsePtx(std::string_view source) {
  return Parser(source).Parse();
}

}  // namespace quire::emulator
