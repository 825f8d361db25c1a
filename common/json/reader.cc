#include "common/json/reader.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "common/error_details.h"
#include "common/escape.h"
#include "common/files.h"
#include "common/status.h"
#include "common/text.h"

namespace quire {
namespace {

// Far deeper than any real file, and shallow enough for a thread's stack.
constexpr int kMaxFileDepth = 512;
constexpr size_t kMaxQuotedBytes = 60;

std::optional<double> NumberIn(const Json& value) {
  if (const double* real = value.real()) return *real;
  if (const int64_t* integer = value.integer()) return *integer;
  const Json::BigInteger* big = value.big_integer();
  return big != nullptr ? ParseNumber<double>(big->digits) : std::nullopt;
}

template <typename T>
std::optional<T> Convert(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.boolean() != nullptr) return *value.boolean();
  } else if constexpr (std::is_integral_v<T>) {
    const std::optional<int64_t> number = value.WholeNumber();
    if (number && std::in_range<T>(*number)) return static_cast<T>(*number);
  } else if constexpr (std::is_floating_point_v<T>) {
    const std::optional<double> number = NumberIn(value);
    if (number && std::abs(*number) <= std::numeric_limits<T>::max()) {
      return static_cast<T>(*number);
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
template <>
constexpr std::string_view kTypeName<double> = "a number";

std::string Describe(const Json& value, bool quote_strings) {
  if (value.array() != nullptr || value.packed_list() != nullptr) {
    return "a list";
  }
  if (value.object() != nullptr) return "an object";
  const std::string* text = value.string();
  if (text == nullptr) return value.Dump().substr(0, kMaxQuotedBytes);
  return quote_strings ? Quoted(text->substr(0, kMaxQuotedBytes)) : "a string";
}

std::string QuoteNonFiniteNumbers(std::string_view text) {
  std::string quoted;
  bool in_string = false;
  while (!text.empty()) {
    size_t size = in_string && text[0] == '\\' ? 2 : 1;
    if (text[0] == '"') in_string = !in_string;
    std::string_view quote;
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (in_string || !text.starts_with(word)) continue;
      size = word.size();
      quote = "\"";
    }
    quoted.append(quote).append(text.substr(0, size)).append(quote);
    text.remove_prefix(std::min(size, text.size()));
  }
  return quoted;
}

}  // namespace

struct JsonReader::File {
  Json root;
  std::string source;
};

JsonReader JsonReader::OfFile(Json root, std::string source) {
  const auto file =
      std::make_shared<const File>(File{std::move(root), std::move(source)});
  return {file, file->root, ""};
}

JsonReader JsonReader::OfRequest(const Json& value, std::string path) {
  return {nullptr, value, std::move(path)};
}

absl::StatusOr<JsonReader> JsonReader::Parse(std::string_view text,
                                             std::string source) {
  QUIRE_ASSIGN_OR_RETURN(Json root, Json::Parse(text, source, kMaxFileDepth));
  return OfFile(std::move(root), std::move(source));
}

absl::StatusOr<JsonReader> JsonReader::ParseFromPython(
    std::string_view text, const std::string& source) {
  // Try the text as it is first: quoting copies it, and few files need that.
  absl::StatusOr<JsonReader> strict = Parse(text, source);
  return strict.ok() ? strict : Parse(QuoteNonFiniteNumbers(text), source);
}

absl::StatusOr<JsonReader> JsonReader::Load(const std::filesystem::path& path) {
  QUIRE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return ParseFromPython(text, path.string());
}

size_t JsonReader::size() const {
  if (is_array()) return value_->array()->size();
  return is_object() ? value_->object()->size() : 0;
}

bool JsonReader::Contains(std::string_view key) const {
  return value_->Find(key) != nullptr;
}

JsonReader JsonReader::operator[](std::string_view key) const {
  return Field(key, (*value_)[key]);
}

JsonReader JsonReader::At(size_t index) const {
  if (is_array()) {
    return {file_, (*value_->array())[index],
            fmt::format("{}[{}]", path_, index)};
  }
  const auto& [key, value] = (*value_->object())[index];
  return Field(key, value);
}

absl::StatusOr<std::vector<JsonReader>> JsonReader::Elements() const {
  if (!is_array()) return WrongType("a list");
  std::vector<JsonReader> elements;
  elements.reserve(size());
  for (size_t i = 0; i < size(); ++i) elements.push_back(At(i));
  return elements;
}

absl::StatusOr<std::vector<std::pair<std::string, JsonReader>>>
JsonReader::Fields() const {
  if (!is_object()) return WrongType("an object");
  std::vector<std::pair<std::string, JsonReader>> fields;
  fields.reserve(size());
  for (const auto& [key, value] : *value_->object()) {
    fields.emplace_back(key, Field(key, value));
  }
  return fields;
}

template <typename T>
absl::StatusOr<T> JsonReader::As() const {
  std::optional<T> converted = Convert<T>(*value_);
  if (!converted) return WrongType(kTypeName<T>);
  return *std::move(converted);
}

template absl::StatusOr<bool> JsonReader::As() const;
template absl::StatusOr<int32_t> JsonReader::As() const;
template absl::StatusOr<int64_t> JsonReader::As() const;
template absl::StatusOr<float> JsonReader::As() const;
template absl::StatusOr<double> JsonReader::As() const;
template absl::StatusOr<std::string> JsonReader::As() const;

template <typename T>
absl::StatusOr<std::vector<T>> JsonReader::AsList() const {
  QUIRE_RETURN_IF_ERROR(CheckOptionalList());
  std::vector<T> list;
  list.reserve(size());
  for (size_t i = 0; i < size(); ++i) {
    std::optional<T> converted = Convert<T>((*value_->array())[i]);
    if (!converted) return At(i).WrongType(kTypeName<T>);
    list.push_back(*std::move(converted));
  }
  return list;
}

template absl::StatusOr<std::vector<int32_t>> JsonReader::AsList() const;
template absl::StatusOr<std::vector<int64_t>> JsonReader::AsList() const;
template absl::StatusOr<std::vector<std::string>> JsonReader::AsList() const;

absl::StatusOr<int32_t> JsonReader::AsInRange(
    int32_t min, int32_t max, std::optional<int32_t> fallback) const {
  const std::optional<double> given =
      missing() ? std::optional<double>(fallback) : NumberIn(*value_);
  if (!given || *given != std::floor(*given))
    return WrongType("a whole number");
  const double number = *given;
  if (number >= min && number <= max) return static_cast<int32_t>(number);
  return Error(
      number < min && max == kNoMax
          ? fmt::format("must be {} or more, not {}", min, number)
          : fmt::format("must be from {} to {}, not {}", min, max, number));
}

absl::Status JsonReader::CheckOptionalList() const {
  return missing() || is_array() ? absl::OkStatus() : WrongType("a list");
}

absl::Status JsonReader::CheckOptionalObject() const {
  return missing() || is_object() ? absl::OkStatus() : WrongType("an object");
}

absl::Status JsonReader::Error(std::string_view problem) const {
  if (file_ == nullptr) return InvalidField(path_, "{}", problem);
  if (path_.empty()) return InvalidArgument("{} {}", file_->source, problem);
  return InvalidArgument("{}: {} {}", file_->source, path_, problem);
}

absl::Status JsonReader::WrongType(std::string_view expected) const {
  // A null in a list was written on purpose, so it is not called missing.
  if (missing() && !path_.ends_with(']')) return Error("is missing");
  return Error(
      fmt::format("must be {}, not {}", expected,
                  Describe(*value_, /*quote_strings=*/file_ != nullptr)));
}

JsonReader JsonReader::Field(std::string_view key, const Json& value) const {
  // Every value inside the field copies this path, so a long key is cut short.
  return {file_, value,
          fmt::format("{}{}{:.200}", path_, path_.empty() ? "" : ".", key)};
}

}  // namespace quire
