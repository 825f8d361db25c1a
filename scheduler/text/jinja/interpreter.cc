#include "scheduler/text/jinja/interpreter.h"

#include "scheduler/text/jinja/access.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/expressions.h"
#include "scheduler/text/jinja/loop.h"
#include "scheduler/text/jinja/macro.h"
#include "scheduler/text/jinja/printing.h"

namespace quire::scheduler::jinja {

class Interpreter::ForLoop final : public Loop::Source {
 public:
  ForLoop(Interpreter& interpreter, const Statement& statement,
          const Scope::Pointer& scope, Value items, int depth = 1)
      : Source(depth),
        interpreter_(interpreter),
        statement_(statement),
        scope_(scope),
        cursor_(std::move(items)) {}

  Flow Run(Text& out) {
    const Value name = Value::Borrowed("loop");
    // As in Jinja, a round that `break` or `continue` cuts short does not
    // count.
    bool any_round_finished = false;
    while (const std::optional<Value> item = loop().Advance()) {
      const Scope::Pointer round = Scope::Inside(scope_, statement_.body);
      Assign(statement_.target, *item, *round);
      round->Set(name, variable());
      const Flow flow = interpreter_.Run(statement_.body, round, out);
      if (flow == Flow::kBreak) break;
      if (flow == Flow::kOn) any_round_finished = true;
    }
    if (any_round_finished) return Flow::kOn;
    return interpreter_.Run(statement_.otherwise,
                            Scope::Inside(scope_, statement_.otherwise), out);
  }

  std::optional<Value> NextItem() override {
    while (std::optional<Value> item = cursor_.Next()) {
      if (Admits(*item)) return item;
    }
    return std::nullopt;
  }

  Value Recurse(const Value& items) override {
    if (!statement_.recursive)
      Fail("only a loop marked 'recursive' can be called");
    Text out;
    ForLoop(interpreter_, statement_, scope_, items, loop().depth() + 1)
        .Run(out);
    return Value::String(std::move(out));
  }

 private:
  bool Admits(const Value& item) const {
    const Expression& condition = statement_.condition;
    if (condition.kind == Expression::Kind::kConstant)
      return condition.value.truthy();
    const Scope::Pointer scope = Scope::Inside(scope_, Block());
    Assign(statement_.target, item, *scope);
    return Evaluate(condition, *scope).truthy();
  }

  Interpreter& interpreter_;
  const Statement& statement_;
  const Scope::Pointer& scope_;
  Cursor cursor_;
};

Text Interpreter::Render(const Block& root, Dict variables) {
  root_ = Scope::Inside(Scope::Make(std::move(variables)), root);
  Text out;
  Run(root, root_, out);
  return out;
}

Value Interpreter::Capture(const Block& body, const Scope::Pointer& scope) {
  Text out;
  Run(body, scope, out);
  return Value::String(std::move(out));
}

Interpreter::Flow Interpreter::Run(const Block& block,
                                   const Scope::Pointer& scope, Text& out) {
  const Budget::Level level;
  for (const Statement& statement : block.statements) {
    Budget::SetLine(statement.line);
    if (const Flow flow = Run(statement, scope, out); flow != Flow::kOn)
      return flow;
  }
  return Flow::kOn;
}

Interpreter::Flow Interpreter::Run(const Statement& statement,
                                   const Scope::Pointer& scope, Text& out) {
  using Kind = Statement::Kind;
  switch (statement.kind) {
    case Kind::kOutput:
      Write(Evaluate(statement.value, *scope), out);
      break;
    case Kind::kIf:
    case Kind::kBranch:
      return RunIf(statement, scope, out);
    case Kind::kFor:
      return ForLoop(*this, statement, scope, Evaluate(statement.value, *scope))
          .Run(out);
    case Kind::kBreak:
      return Flow::kBreak;
    case Kind::kContinue:
      return Flow::kContinue;
    case Kind::kSet:
      Assign(statement.target, Evaluate(statement.value, *scope), *scope);
      break;
    case Kind::kSetBlock:
    case Kind::kFilterBlock:
      return RunCapturing(statement, scope, out);
    case Kind::kWith:
    case Kind::kNamedBlock:
      return RunScoped(statement, scope, out);
    case Kind::kMacro:
    case Kind::kCallBlock:
      RunMacro(statement, scope, out);
      break;
  }
  return Flow::kOn;
}

Interpreter::Flow Interpreter::RunIf(const Statement& statement,
                                     const Scope::Pointer& scope, Text& out) {
  for (const Statement& branch : statement.body.statements) {
    if (Evaluate(branch.condition, *scope).truthy())
      return Run(branch.body, scope, out);
  }
  return Flow::kOn;
}

Interpreter::Flow Interpreter::RunCapturing(const Statement& statement,
                                            const Scope::Pointer& scope,
                                            Text& out) {
  const Scope::Pointer inner = Scope::Inside(scope, statement.body);
  Text text;
  if (const Flow flow = Run(statement.body, inner, text); flow != Flow::kOn)
    return flow;
  const Value body = Value::String(std::move(text));
  const Value filtered = Evaluate(statement.value, *inner, &body);
  if (statement.kind == Statement::Kind::kSetBlock) {
    Assign(statement.target, filtered, *scope);
  } else {
    Write(filtered, out);
  }
  return Flow::kOn;
}

Interpreter::Flow Interpreter::RunScoped(const Statement& statement,
                                         const Scope::Pointer& scope,
                                         Text& out) {
  const bool is_with = statement.kind == Statement::Kind::kWith;
  const Scope::Pointer inner =
      Scope::Inside(is_with ? scope : root_, statement.body);
  if (is_with)
    Assign(statement.target, Evaluate(statement.value, *scope), *inner);
  return Run(statement.body, inner, out);
}

void Interpreter::RunMacro(const Statement& statement,
                           const Scope::Pointer& scope, Text& out) {
  const Value macro = MakeMacro(*this, statement, scope);
  if (statement.kind == Statement::Kind::kMacro) {
    Assign(statement.target, macro, *scope);
  } else {
    Write(EvaluateCall(statement.value, *scope, &macro), out);
  }
}

void Interpreter::Write(const Value& value, Text& out) const {
  AppendString(value, out);
  if (out.size() > max_output_bytes_) {
    throw LimitError(
        fmt::format("the template's output is too long: the limit is {} bytes",
                    max_output_bytes_));
  }
}

}  // namespace quire::scheduler::jinja
