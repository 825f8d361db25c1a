#include "common/json/reader.h"

#include <algorithm>
#include <type_traits>

#include "common/files.h"
#include "common/json/syntax_error.h"
#include "common/status.h"
#include "nlohmann/json.hpp"

namespace quire {
namespace {

const nlohmann::json* Null() {
  static const auto* const null = new nlohmann::json();
  return null;
}

template <typename T>
bool HoldsInteger(const nlohmann::json& value) {
  if (value.is_number_unsigned()) {
    return std::in_range<T>(value.get<uint64_t>());
  }
  return value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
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

struct JsonReader::Document {
  nlohmann::json root;
  std::string source;
};

absl::StatusOr<JsonReader> JsonReader::Parse(std::string_view text,
                                             std::string source) {
  auto document = std::make_shared<Document>();
  document->source = std::move(source);
  try {
    document->root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    return InvalidArgument("{} {}", document->source,
                           DescribeJsonSyntaxError(error.what()));
  }
  const nlohmann::json* root = &document->root;
  return JsonReader(std::move(document), root, "");
}

absl::StatusOr<JsonReader> JsonReader::ParseFromPython(
    std::string_view text, const std::string& source) {
  // Few files have such a number, and some are too large to copy for nothing.
  absl::StatusOr<JsonReader> strict = Parse(text, source);
  return strict.ok() ? strict : Parse(QuoteNonFiniteNumbers(text), source);
}

absl::StatusOr<JsonReader> JsonReader::Load(const std::filesystem::path& path) {
  QUIRE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return ParseFromPython(text, path.string());
}

bool JsonReader::missing() const { return value_->is_null(); }
bool JsonReader::is_object() const { return value_->is_object(); }
bool JsonReader::is_array() const { return value_->is_array(); }
bool JsonReader::is_string() const { return value_->is_string(); }

size_t JsonReader::size() const {
  return value_->is_structured() ? value_->size() : 0;
}

bool JsonReader::Contains(std::string_view key) const {
  return value_->contains(std::string(key));
}

JsonReader JsonReader::operator[](std::string_view key) const {
  const auto found = value_->find(std::string(key));
  return Field(key, found == value_->end() ? Null() : &*found);
}

template <typename T>
absl::StatusOr<T> JsonReader::As() const {
  if constexpr (std::is_same_v<T, bool>) {
    if (!value_->is_boolean()) return WrongType("true or false");
  } else if constexpr (std::is_integral_v<T>) {
    if (!HoldsInteger<T>(*value_)) {
      return WrongType(fmt::format("a {}-bit integer", 8 * sizeof(T)));
    }
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!value_->is_number()) return WrongType("a number");
  } else {
    if (!value_->is_string()) return WrongType("a string");
  }
  return value_->get<T>();
}

template absl::StatusOr<bool> JsonReader::As() const;
template absl::StatusOr<int32_t> JsonReader::As() const;
template absl::StatusOr<int64_t> JsonReader::As() const;
template absl::StatusOr<double> JsonReader::As() const;
template absl::StatusOr<std::string> JsonReader::As() const;

absl::StatusOr<std::vector<JsonReader>> JsonReader::Elements() const {
  if (!is_array()) return WrongType("a list");
  std::vector<JsonReader> elements;
  elements.reserve(value_->size());
  for (const nlohmann::json& element : *value_) {
    elements.push_back(JsonReader(
        document_, &element, fmt::format("{}[{}]", path_, elements.size())));
  }
  return elements;
}

absl::StatusOr<std::vector<std::pair<std::string, JsonReader>>>
JsonReader::Fields() const {
  if (!is_object()) return WrongType("an object");
  std::vector<std::pair<std::string, JsonReader>> fields;
  fields.reserve(value_->size());
  for (auto field = value_->begin(); field != value_->end(); ++field) {
    fields.emplace_back(field.key(), Field(field.key(), &*field));
  }
  return fields;
}

absl::Status JsonReader::Error(std::string_view problem) const {
  if (path_.empty()) {
    return InvalidArgument("{} {}", document_->source, problem);
  }
  return InvalidArgument("{}: {} {}", document_->source, path_, problem);
}

JsonReader JsonReader::Field(std::string_view key,
                             const nlohmann::json* value) const {
  // All that is inside the field copies its path, so a long key is cut short.
  return {document_, value,
          fmt::format("{}{}{:.200}", path_, path_.empty() ? "" : ".", key)};
}

absl::Status JsonReader::WrongType(std::string_view expected) const {
  if (missing()) return Error("is missing");
  // Printing a deeply nested value would overflow the stack.
  const std::string found =
      value_->is_structured() ? std::string(is_array() ? "a list" : "an object")
                              : value_->dump(-1, ' ', true).substr(0, 60);
  return Error(fmt::format("must be {}, not {}", expected, found));
}

}  // namespace quire
