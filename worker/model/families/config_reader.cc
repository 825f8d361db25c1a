#include "worker/model/families/config_reader.h"

#include <limits>

#include "fmt/core.h"

namespace quire::worker {
namespace {

using kernels::ActivationKind;

// The activations, under the names that transformers gives them.
constexpr std::pair<std::string_view, ActivationKind> kActivations[] = {
    {"silu", ActivationKind::kSilu},
    {"swish", ActivationKind::kSilu},
    {"gelu", ActivationKind::kGelu},
    {"gelu_python", ActivationKind::kGelu},
    {"gelu_new", ActivationKind::kGeluTanh},
    {"gelu_fast", ActivationKind::kGeluTanh},
    {"gelu_accurate", ActivationKind::kGeluTanh},
    {"gelu_pytorch_tanh", ActivationKind::kGeluTanh},
    {"gelu_python_tanh", ActivationKind::kGeluTanh},
    {"quick_gelu", ActivationKind::kQuickGelu},
    {"relu", ActivationKind::kRelu},
    {"relu2", ActivationKind::kReluSquared},
};

}  // namespace

template <typename T>
T ConfigReader::ValueOr(absl::StatusOr<T> result, T placeholder) const {
  status_->Update(result.status());
  return std::move(result).value_or(std::move(placeholder));
}

bool ConfigReader::IsNull(std::string_view key) const {
  return object_.Contains(key) && !Has(key);
}

bool ConfigReader::HasFields() const {
  return object_.is_object() && object_.size() > 0;
}

ConfigReader ConfigReader::Object(std::string_view key) const {
  status_->Update(object_[key].CheckOptionalObject());
  return {object_[key], status_};
}

bool ConfigReader::Flag(std::string_view key, bool fallback) const {
  return ValueOr(object_[key].AsOr(fallback), fallback);
}

int32_t ConfigReader::Size(std::string_view key, int32_t max,
                           std::optional<int32_t> fallback) const {
  return ValueOr(object_[key].AsInRange(1, max, fallback), 1);
}

int32_t ConfigReader::Integer(std::string_view key, int32_t fallback) const {
  return ValueOr(object_[key].AsOr(fallback), fallback);
}

int32_t ConfigReader::Count(std::string_view key, int32_t max,
                            int32_t fallback) const {
  return ValueOr(object_[key].AsInRange(0, max, fallback), 0);
}

double ConfigReader::PositiveOf(const JsonReader& number) const {
  const double value = ValueOr(number.As<double>(), 1.0);
  using Limits = std::numeric_limits<float>;
  if (value >= Limits::min() && value <= Limits::max()) return value;
  status_->Update(number.Error(
      fmt::format("must be a positive fp32 number, not {}", value)));
  return 1;
}

double ConfigReader::Positive(std::string_view key,
                              std::optional<double> fallback) const {
  return fallback && !Has(key) ? *fallback : PositiveOf(object_[key]);
}

std::vector<float> ConfigReader::Positives(std::string_view key,
                                           int32_t count) const {
  std::vector<float> values;
  for (const JsonReader& element : ValueOr(object_[key].Elements(), {})) {
    values.push_back(PositiveOf(element));
  }
  if (std::ssize(values) != count) {
    Refuse(key,
           fmt::format("must have {} entries, not {}", count, values.size()));
  }
  values.resize(count, 1);
  return values;
}

double ConfigReader::Number(std::string_view key, double fallback) const {
  return ValueOr(object_[key].AsOr(fallback), fallback);
}

std::string ConfigReader::Text(std::string_view key,
                               std::string fallback) const {
  return ValueOr(object_[key].AsOr(std::move(fallback)), {});
}

std::vector<std::string> ConfigReader::Texts(std::string_view key) const {
  return ValueOr(object_[key].AsList<std::string>(), {});
}

std::vector<int32_t> ConfigReader::Integers(std::string_view key) const {
  return ValueOr(object_[key].AsList<int32_t>(), {});
}

kernels::ActivationKind ConfigReader::Activation(std::string_view key,
                                                 std::string fallback) const {
  const std::string name = Text(key, std::move(fallback));
  std::string supported;
  for (const auto& [known, kind] : kActivations) {
    if (name == known) return kind;
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", known);
  }
  RefuseValue(key, name, supported);
  return ActivationKind::kSilu;
}

void ConfigReader::Refuse(std::string_view key,
                          std::string_view problem) const {
  status_->Update(object_[key].Error(problem));
}

void ConfigReader::RefuseValue(std::string_view key, std::string_view value,
                               std::string_view supported) const {
  Refuse(key, fmt::format("\"{:.80}\" is not supported (supported: {})", value,
                          supported));
}

void ConfigReader::RefuseIfSet(std::string_view key) const {
  if (Flag(key, false)) RefuseValue(key, "true", "false");
}

void ConfigReader::RefuseIfPresent(std::string_view key) const {
  if (Has(key)) Refuse(key, "is not supported (supported: null)");
}

}  // namespace quire::worker
