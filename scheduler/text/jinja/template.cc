#include "scheduler/text/jinja/template.h"

#include <algorithm>

#include "common/status.h"
#include "common/utf8.h"
#include "scheduler/text/jinja/dict.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/interpreter.h"
#include "scheduler/text/jinja/parser.h"

namespace quire::scheduler::jinja {
namespace {

// The allowance for input, whose size is its text and a share for each value.
constexpr int64_t kBytesPerValue = 32;
constexpr int64_t kStepsPerInputByte = 4;
constexpr int64_t kMaxStepsForInput = 200'000'000;
constexpr int64_t kMemoryPerInputByte = 16;
constexpr int64_t kOutputPerInputByte = 4;

absl::Status MeasureText(std::string_view text, int64_t& size) {
  size += kBytesPerValue + std::ssize(text);
  return CheckUtf8(text);
}

// Checks that `json` can be a value, and adds its size to `size`.
absl::Status Measure(const Json& json, int depth, int64_t& size) {
  if (const std::string* text = json.string()) return MeasureText(*text, size);
  size += kBytesPerValue;
  if (depth == Value::kMaxDepth) return InvalidArgument("nested too deeply");
  if (const Json::Array* array = json.array()) {
    for (const Json& element : *array) {
      QUIRE_RETURN_IF_ERROR(Measure(element, depth + 1, size));
    }
  } else if (const Json::Object* object = json.object()) {
    for (const auto& [key, value] : *object) {
      QUIRE_RETURN_IF_ERROR(MeasureText(key, size));
      QUIRE_RETURN_IF_ERROR(Measure(value, depth + 1, size));
    }
  }
  return absl::OkStatus();
}

Value ValueOf(const Json& json) {
  if (const std::string* text = json.string()) return Value::Borrowed(*text);
  if (const bool* boolean = json.boolean()) return Value::Bool(*boolean);
  if (const int64_t* integer = json.integer()) return Value::Integer(*integer);
  if (const double* real = json.real()) return Value::Float(*real);
  if (const Json::BigInteger* big = json.big_integer()) {
    return Value::BigInteger(big->digits);
  }
  if (const Json::Array* array = json.array()) {
    Values items;
    items.reserve(array->size());
    for (const Json& element : *array) items.push_back(ValueOf(element));
    return Value::List(std::move(items));
  }
  if (const Json::Object* object = json.object()) {
    Dict dict;
    for (const auto& [key, value] : *object) {
      dict.Set(Value::Borrowed(key), ValueOf(value));
    }
    return Value::Of(std::move(dict));
  }
  return {};
}

// Does `work` within a budget. What it throws becomes the status.
template <typename Work>
absl::Status RunWithin(int64_t steps, int64_t bytes, WorkMeter& meter,
                       Work work) {
  const Budget budget(steps, bytes, meter);
  try {
    work();
  } catch (const Error& error) {
    QUIRE_RETURN_IF_ERROR(meter.Check());
    return InvalidArgument("line {}: {}", budget.line(), error.what());
  } catch (const std::exception& error) {
    return Internal("line {}: {}", budget.line(), error.what());
  }
  return absl::OkStatus();
}

void AddLiterals(const Expression& expression, Literals& literals,
                 bool is_key = false) {
  using Kind = Expression::Kind;
  if (expression.value.is_string()) {
    const bool constant = expression.kind == Kind::kConstant;
    if (expression.kind == Kind::kAttribute || (constant && is_key)) {
      literals.fields.emplace(expression.value.text());
    } else if (constant) {
      literals.texts.emplace(expression.value.text());
    }
  }
  for (size_t i = 0; i < expression.operands.size(); ++i) {
    AddLiterals(expression.operands[i], literals,
                expression.kind == Kind::kItem && i == 1);
  }
}

void AddLiterals(const Block& block, Literals& literals) {
  for (const Statement& statement : block.statements) {
    AddLiterals(statement.value, literals);
    AddLiterals(statement.condition, literals);
    for (const Expression& parameter : statement.signature.parameters) {
      AddLiterals(parameter, literals);
    }
    AddLiterals(statement.body, literals);
    AddLiterals(statement.otherwise, literals);
  }
}

}  // namespace

absl::StatusOr<Template> Template::Compile(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    return InvalidArgument("the template is too long: the limit is {} bytes",
                           kMaxSourceBytes);
  }
  QUIRE_RETURN_IF_ERROR(CheckUtf8(source));
  auto tree = std::make_shared<SyntaxTree>();
  const Limits limits;
  WorkMeter unlimited;
  QUIRE_RETURN_IF_ERROR(RunWithin(limits.steps, limits.memory_bytes, unlimited,
                                  [&] { Parse(source, *tree); }));
  return Template(std::move(tree));
}

absl::StatusOr<std::string> Template::Render(
    std::span<const Variable> variables, const Limits& limits) const {
  int64_t size = 0;
  for (const auto& [name, value] : variables) {
    QUIRE_RETURN_IF_ERROR(MeasureText(name, size));
    QUIRE_RETURN_IF_ERROR(WithContext(Measure(*value, 0, size), name));
  }
  WorkMeter unlimited;
  WorkMeter& meter = limits.meter != nullptr ? *limits.meter : unlimited;
  absl::StatusOr<std::string> text;
  QUIRE_RETURN_IF_ERROR(RunWithin(
      limits.steps + std::min(kStepsPerInputByte * size, kMaxStepsForInput),
      limits.memory_bytes + kMemoryPerInputByte * size, meter, [&] {
        Dict values;
        for (const auto& [name, value] : variables) {
          values.Set(Value::Borrowed(name), ValueOf(*value));
        }
        Interpreter interpreter(limits.output_bytes +
                                kOutputPerInputByte * size);
        const Text rendered =
            interpreter.Render(tree_->root, std::move(values));
        MemoryCharge copy(meter);
        const absl::Status fits = copy.Add(rendered.size());
        if (fits.ok()) {
          text = std::string(std::string_view(rendered));
        } else {
          text = fits;
        }
      }));
  return text;
}

Literals Template::FindLiterals() const {
  Literals literals;
  AddLiterals(tree_->root, literals);
  return literals;
}

}  // namespace quire::scheduler::jinja
