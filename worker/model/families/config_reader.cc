#include "worker/model/families/config_reader.h"

#include <cmath>
#include <limits>

#include "fmt/core.h"

namespace quire::worker {
namespace {

using kernels::ActivationKind;

// By their names in transformers.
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
T ConfigReader::ValueOr(absl::StatusOr<T> result, T harmless) const {
  status_->Update(result.status());
  return std::move(result).value_or(std::move(harmless));
}

bool ConfigReader::IsNull(std::string_view key) const {
  return object_.Contains(key) && !Has(key);
}

bool ConfigReader::HasFields() const {
  return object_.is_object() && object_.size() > 0;
}

ConfigReader ConfigReader::Object(std::string_view key) const {
  if (Has(key) && !object_[key].is_object()) Refuse(key, "must be an object");
  return {object_[key], status_};
}

bool ConfigReader::Flag(std::string_view key, bool fallback) const {
  return ValueOr(object_[key].AsOr(fallback), fallback);
}

int32_t ConfigReader::Size(std::string_view key, int32_t most,
                           std::optional<int32_t> fallback) const {
  // Python writes 8192.0 for a size that came from arithmetic.
  const double size = fallback && !Has(key)
                          ? *fallback
                          : ValueOr(object_[key].As<double>(), 1.0);
  if (size >= 1 && size <= most && size == std::floor(size)) {
    return static_cast<int32_t>(size);
  }
  Refuse(key, fmt::format("must be {}from 1 to {}, not {}",
                          size == std::floor(size) ? "" : "a whole number ",
                          most, size));
  return 1;
}

int32_t ConfigReader::Integer(std::string_view key, int32_t fallback) const {
  return ValueOr(object_[key].AsOr(fallback), fallback);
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

template <typename T>
std::vector<T> ConfigReader::List(std::string_view key) const {
  std::vector<T> values;
  if (!Has(key)) return values;
  for (const JsonReader& element : ValueOr(object_[key].Elements(), {})) {
    values.push_back(ValueOr(element.As<T>(), {}));
  }
  return values;
}

std::vector<std::string> ConfigReader::Texts(std::string_view key) const {
  return List<std::string>(key);
}

std::vector<int32_t> ConfigReader::Integers(std::string_view key) const {
  return List<int32_t>(key);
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
