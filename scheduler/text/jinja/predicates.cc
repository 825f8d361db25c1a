// Jinja's tests: what may follow `is`.

#include "scheduler/text/jinja/access.h"
#include "scheduler/text/jinja/builtins.h"
#include "scheduler/text/jinja/comparison.h"
#include "scheduler/text/jinja/operators.h"
#include "scheduler/text/jinja/printing.h"
#include "scheduler/text/jinja/strings.h"

namespace quire::scheduler::jinja {
namespace {

using Kind = Value::Kind;

template <Kind... kKinds>
Value IsOfKind(const Invocation& call) {
  return Value::Bool(((call.self().kind() == kKinds) || ...));
}

template <Operator kOperator>
Value Holds(const Invocation& call) {
  return Apply(kOperator, call.self(), call[0]);
}

template <bool kWanted>
Value IsConstant(const Invocation& call) {
  return Value::Bool(call.self().SameAs(Value::Bool(kWanted)));
}

// Divides by the argument, or else by 2.
template <int kRemainder>
Value HasRemainder(const Invocation& call) {
  const Value divisor = call.has(0) ? call[0] : Value::Integer(2);
  return Value::Bool(Equal(Apply(Operator::kModulo, call.self(), divisor),
                           Value::Integer(kRemainder)));
}

Value IsDefined(const Invocation& call) {
  return Value::Bool(!call.self().is_undefined());
}

// Jinja's undefined value can be called, if only to fail.
Value IsCallable(const Invocation& call) {
  const Object* object = call.self().object();
  return Value::Bool(call.self().is_undefined() ||
                     (object != nullptr && object->callable()));
}

Value CanIterate(const Invocation& call) {
  return Value::Bool(IsIterable(call.self()));
}

Value IsEscaped(const Invocation& call) {
  return Value::Bool(call.self().is_markup());
}

Value IsSame(const Invocation& call) {
  return Value::Bool(call.self().SameAs(call[0]));
}

template <Case kCase>
Value HasCase(const Invocation& call) {
  return Value::Bool(IsAllOfCase(ToString(call.self()).text(), kCase));
}

template <const Builtin* (*kFind)(std::string_view)>
Value Names(const Invocation& call) {
  return Value::Bool(call.self().is_string() &&
                     kFind(call.self().text()) != nullptr);
}

constexpr Builtin kTests[] = {
    {"!=", "other", Holds<Operator::kNotEqual>},
    {"<", "other", Holds<Operator::kLess>},
    {"<=", "other", Holds<Operator::kLessOrEqual>},
    {"==", "other", Holds<Operator::kEqual>},
    {">", "other", Holds<Operator::kGreater>},
    {">=", "other", Holds<Operator::kGreaterOrEqual>},
    {"boolean", "", IsOfKind<Kind::kBool>},
    {"callable", "", IsCallable},
    {"defined", "", IsDefined},
    {"divisibleby", "num", HasRemainder<0>},
    {"eq", "other", Holds<Operator::kEqual>},
    {"equalto", "other", Holds<Operator::kEqual>},
    {"escaped", "", IsEscaped},
    {"even", "", HasRemainder<0>},
    {"false", "", IsConstant<false>},
    {"filter", "", Names<FindFilter>},
    {"float", "", IsOfKind<Kind::kFloat>},
    {"ge", "other", Holds<Operator::kGreaterOrEqual>},
    {"greaterthan", "other", Holds<Operator::kGreater>},
    {"gt", "other", Holds<Operator::kGreater>},
    {"in", "seq", Holds<Operator::kIn>},
    {"integer", "", IsOfKind<Kind::kInteger, Kind::kBigInteger>},
    {"iterable", "", CanIterate},
    {"le", "other", Holds<Operator::kLessOrEqual>},
    {"lessthan", "other", Holds<Operator::kLess>},
    {"lower", "", HasCase<Case::kLower>},
    {"lt", "other", Holds<Operator::kLess>},
    {"mapping", "", IsOfKind<Kind::kDict>},
    {"ne", "other", Holds<Operator::kNotEqual>},
    {"none", "", IsOfKind<Kind::kNone>},
    {"number", "",
     IsOfKind<Kind::kBool, Kind::kInteger, Kind::kBigInteger, Kind::kFloat>},
    {"odd", "", HasRemainder<1>},
    {"sameas", "other", IsSame},
    {"sequence", "",
     IsOfKind<Kind::kUndefined, Kind::kString, Kind::kList, Kind::kTuple,
              Kind::kRange, Kind::kDict>},
    {"string", "", IsOfKind<Kind::kString>},
    {"test", "", Names<FindTest>},
    {"true", "", IsConstant<true>},
    {"undefined", "", IsOfKind<Kind::kUndefined>},
    {"upper", "", HasCase<Case::kUpper>},
};

}  // namespace

std::span<const Builtin> Predicates() { return kTests; }

}  // namespace quire::scheduler::jinja
