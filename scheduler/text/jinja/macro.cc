#include "scheduler/text/jinja/macro.h"

#include <algorithm>

#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/expressions.h"
#include "scheduler/text/jinja/object.h"

namespace quire::scheduler::jinja {
namespace {

class Macro final : public Object {
 public:
  Macro(Interpreter& interpreter, const Statement& definition,
        const Scope::Pointer& scope)
      : interpreter_(interpreter), definition_(definition), scope_(scope) {
    // The scope holds this macro, so owning the scope here would make a cycle.
    Budget::Keep(scope);
  }

  std::string_view type_name() const override { return "Macro"; }

  void AppendRepr(Text& out) override {
    out += name().is_none() ? "<Macro anonymous>"
                            : fmt::format("<Macro '{}'>", name().text());
  }

  std::optional<Value> Attribute(const Value& /*self*/,
                                 const Value& wanted) override {
    const std::string_view text = wanted.text();
    if (text == "name") return name();
    if (text == "caller") return Value::Bool(signature().takes_caller);
    if (text == "catch_varargs") return Value::Bool(signature().takes_varargs);
    if (text == "catch_kwargs") return Value::Bool(signature().takes_kwargs);
    if (text != "arguments") return std::nullopt;
    Values names;
    for (const Expression& parameter : signature().parameters) {
      names.push_back(parameter.value);
    }
    return Value::Tuple(std::move(names));
  }

  bool callable() const override { return true; }

  Value Call(const Arguments& arguments) override {
    const Scope::Pointer scope = Scope::Inside(scope_.lock(), definition_.body);
    BindArguments(arguments, *scope);
    return interpreter_.Capture(definition_.body, scope);
  }

 private:
  const Value& name() const { return definition_.target.value; }
  std::string_view label() const {
    return name().is_none() ? "caller" : name().text();
  }
  const Statement::Signature& signature() const {
    return definition_.signature;
  }

  void BindArguments(const Arguments& arguments, Scope& scope) const {
    const std::vector<Expression>& parameters = signature().parameters;
    const size_t by_position =
        std::min(parameters.size(), arguments.positional.size());
    Dict by_name;
    Vector<const Expression*> defaulted;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Value& parameter = parameters[i].value;
      if (i < by_position) {
        scope.Set(parameter, arguments.positional[i]);
      } else if (const Value* value = arguments.named.Find(parameter)) {
        scope.Set(parameter, *value);
        by_name.Set(parameter, {});
      } else {
        scope.Set(parameter,
                  Value::Undefined(Value::Flavor::kVariableName, parameter));
        if (!parameters[i].operands.empty())
          defaulted.push_back(&parameters[i]);
      }
    }
    BindOtherPositional(std::span(arguments.positional).subspan(by_position),
                        scope);
    BindOtherNamed(arguments.named, by_name, scope);
    for (const Expression* parameter : defaulted) {
      scope.Set(parameter->value, Evaluate(parameter->operands[0], scope));
    }
  }

  void BindOtherPositional(std::span<const Value> others, Scope& scope) const {
    if (signature().takes_varargs) {
      scope.Set(Value::Borrowed("varargs"),
                Value::Tuple({others.begin(), others.end()}));
    } else if (!others.empty()) {
      Fail("the macro '{}' takes at most {} arguments", label(),
           signature().parameters.size());
    }
  }

  void BindOtherNamed(const Dict& named, const Dict& used, Scope& scope) const {
    const Value caller = Value::Borrowed("caller");
    if (signature().takes_caller) {
      scope.Set(caller, Value::Undefined(Value::Flavor::kVariableName, caller));
    }
    Dict others;
    for (const auto& [key, value] : named.entries()) {
      if (used.Find(key) != nullptr) continue;
      if (signature().takes_caller && key.text() == caller.text()) {
        scope.Set(caller, value);
      } else if (signature().takes_kwargs) {
        others.Set(key, value);
      } else {
        Fail("the macro '{}' takes no argument '{}'", label(), key.text());
      }
    }
    if (signature().takes_kwargs) {
      scope.Set(Value::Borrowed("kwargs"), Value::Of(std::move(others)));
    }
  }

  Interpreter& interpreter_;
  const Statement& definition_;
  std::weak_ptr<Scope> scope_;
};

}  // namespace

Value MakeMacro(Interpreter& interpreter, const Statement& definition,
                const Scope::Pointer& scope) {
  return Value::Of(MakeShared<Macro>(interpreter, definition, scope));
}

}  // namespace quire::scheduler::jinja
