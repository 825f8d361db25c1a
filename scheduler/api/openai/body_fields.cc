#include "scheduler/api/openai/body_fields.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"

namespace quire::scheduler::openai {
namespace {

// Some languages print 16 as 16.0.
std::optional<int64_t> WholeNumber(const Json& value) {
  if (const int64_t* integer = value.integer()) return *integer;
  const double* real = value.real();
  if (real == nullptr || std::trunc(*real) != *real ||
      std::abs(*real) > 0x1p53) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*real);
}

template <typename T>
std::optional<T> As(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.boolean() != nullptr) return *value.boolean();
  } else if constexpr (std::is_integral_v<T>) {
    const std::optional<int64_t> number = WholeNumber(value);
    if (number && std::in_range<T>(*number)) return static_cast<T>(*number);
  } else if constexpr (std::is_floating_point_v<T>) {
    if (value.integer() != nullptr) return static_cast<T>(*value.integer());
    const double* real = value.real();
    if (real != nullptr && std::abs(*real) <= std::numeric_limits<T>::max()) {
      return static_cast<T>(*real);
    }
  } else {
    if (value.string() != nullptr) return *value.string();
  }
  return std::nullopt;
}

template <typename T>
constexpr std::string_view kTypeName = "a string";
template <>
constexpr std::string_view kTypeName<bool> = "true or false";
template <>
constexpr std::string_view kTypeName<int32_t> = "a 32-bit integer";
template <>
constexpr std::string_view kTypeName<int64_t> = "a 64-bit integer";
template <>
constexpr std::string_view kTypeName<float> = "a 32-bit number";

// Only numbers are quoted: a string may be huge, or private.
std::string Describe(const Json& value) {
  const bool is_number = value.integer() != nullptr ||
                         value.real() != nullptr ||
                         value.big_integer() != nullptr;
  return is_number ? value.Dump() : std::string(value.type_name());
}

}  // namespace

BodyFields::BodyFields(std::string_view body) {
  constexpr std::string_view kSource = "the request's body";
  absl::StatusOr<Json> parsed = Json::Parse(body, kSource);
  if (!parsed.ok()) {
    status_ = parsed.status();
  } else if (parsed->object() == nullptr) {
    status_ = InvalidArgument("{} must be a JSON object", kSource);
  } else {
    fields_.body = *std::move(parsed);
  }
}

void BodyFields::Select(Endpoint endpoint) {
  if (!status_.ok()) return;
  absl::StatusOr<ServedFields> served =
      SelectFields(std::exchange(fields_.body, {}), endpoint);
  Fail(served.status());
  if (served.ok()) fields_ = *std::move(served);
}

template <typename T>
std::optional<T> BodyFields::Convert(const Json& value, std::string_view name) {
  std::optional<T> converted = As<T>(value);
  if (!converted && !value.is_null()) RefuseType(value, name, kTypeName<T>);
  return converted;
}

template <typename T>
std::vector<T> BodyFields::ConvertList(const Json& list,
                                       std::string_view name) {
  std::vector<T> converted;
  if (list.array() == nullptr) {
    if (!list.is_null()) RefuseType(list, name, "a list");
    return converted;
  }
  converted.reserve(list.array()->size());
  for (const Json& element : *list.array()) {
    std::optional<T> one = As<T>(element);
    if (!one) {
      Refuse(
          fmt::format("{}[{}]", name, converted.size()),
          fmt::format("must be {}, not {}", kTypeName<T>, Describe(element)));
      break;
    }
    converted.push_back(*std::move(one));
  }
  return converted;
}

template std::optional<bool> BodyFields::Convert(const Json&, std::string_view);
template std::optional<int32_t> BodyFields::Convert(const Json&,
                                                    std::string_view);
template std::optional<int64_t> BodyFields::Convert(const Json&,
                                                    std::string_view);
template std::optional<float> BodyFields::Convert(const Json&,
                                                  std::string_view);
template std::optional<std::string> BodyFields::Convert(const Json&,
                                                        std::string_view);
template std::vector<int32_t> BodyFields::ConvertList(const Json&,
                                                      std::string_view);
template std::vector<std::string> BodyFields::ConvertList(const Json&,
                                                          std::string_view);

void BodyFields::Refuse(std::string_view name, std::string_view problem) {
  if (status_.ok()) status_ = InvalidField(name, "{}", problem);
}

void BodyFields::RefuseType(const Json& value, std::string_view name,
                            std::string_view expected) {
  Refuse(name, value.is_null() ? fmt::format("is required: {}", expected)
                               : fmt::format("must be {}, not {}", expected,
                                             Describe(value)));
}

}  // namespace quire::scheduler::openai
