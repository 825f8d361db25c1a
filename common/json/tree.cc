#include "common/json/tree.h"

#include <algorithm>
#include <cmath>

#include "common/json/outline.h"
#include "fmt/format.h"
#include "nlohmann/json.hpp"

namespace quire {
namespace {

// Not Quoted from common/escape.h, which escapes more characters: this text can
// become part of a prompt.
void AppendString(const std::string& text, std::string& out) {
  const bool plain = std::all_of(text.begin(), text.end(), [](unsigned char c) {
    return c >= ' ' && c < 0x7F && c != '"' && c != '\\';
  });
  if (plain) {
    out.append(1, '"').append(text).append(1, '"');
    return;
  }
  out += nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false,
                                   nlohmann::json::error_handler_t::replace);
}

void Append(const Json& json, size_t indent, size_t depth, std::string& out) {
  const auto break_line = [&](size_t level) {
    if (indent > 0) out.append(1, '\n').append(indent * level, ' ');
  };
  if (const std::string* text = json.string()) {
    AppendString(*text, out);
  } else if (const bool* boolean = json.boolean()) {
    out += *boolean ? "true" : "false";
  } else if (const int64_t* integer = json.integer()) {
    out += std::to_string(*integer);
  } else if (const Json::BigInteger* big = json.big_integer()) {
    out += big->digits;
  } else if (json.real() != nullptr && std::isfinite(*json.real())) {
    const std::string digits = fmt::format("{}", *json.real());
    out += digits;
    if (digits.find_first_of(".e") == std::string::npos) out += ".0";
  } else if (const Json::Array* array = json.array()) {
    out += '[';
    for (const Json& element : *array) {
      if (&element != array->data()) out += ',';
      break_line(depth + 1);
      Append(element, indent, depth + 1, out);
    }
    if (!array->empty()) break_line(depth);
    out += ']';
  } else if (const Json::PackedList* packed = json.packed_list()) {
    out += fmt::format("[{}]", fmt::join(packed->integers, ","));
  } else if (const Json::Object* object = json.object()) {
    out += '{';
    for (const auto& field : *object) {
      if (&field != object->data()) out += ',';
      break_line(depth + 1);
      AppendString(field.first, out);
      out += indent > 0 ? ": " : ":";
      Append(field.second, indent, depth + 1, out);
    }
    if (!object->empty()) break_line(depth);
    out += '}';
  } else {
    out += "null";
  }
}

}  // namespace

Json::Json() = default;
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) { return *this = Json(other); }
Json& Json::operator=(Json&& other) noexcept {
  // `other` may be a part of this value.
  auto taken = std::move(other.value_);
  value_ = std::move(taken);
  return *this;
}
Json::~Json() = default;

Json::Json(double value) : value_(value) {}
Json::Json(BigInteger value) : value_(std::move(value)) {}
Json::Json(PackedList value) : value_(std::move(value)) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}

std::optional<int64_t> Json::WholeNumber() const {
  if (integer() != nullptr) return *integer();
  if (real() == nullptr || std::trunc(*real()) != *real() ||
      std::abs(*real()) > 0x1p53) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*real());
}

const Json& Json::operator[](std::string_view key) const {
  static const auto* const null = new Json();
  const Json* const field = Find(key);
  return field != nullptr ? *field : *null;
}

const Json* Json::Find(std::string_view key) const {
  if (const Object* fields = object()) {
    for (const auto& [name, value] : *fields) {
      if (name == key) return &value;
    }
  }
  return nullptr;
}

Json* Json::Find(std::string_view key) {
  return const_cast<Json*>(std::as_const(*this).Find(key));
}

void Json::Set(std::string_view key, Json value) {
  if (Json* field = Find(key)) {
    *field = std::move(value);
    return;
  }
  if (object() == nullptr) value_ = Object();
  object()->emplace_back(key, std::move(value));
}

Json Json::Remove(std::string_view key) {
  Json* const field = Find(key);
  if (field == nullptr) return {};
  Json value = std::move(*field);
  std::erase_if(*object(), [key](const auto& f) { return f.first == key; });
  return value;
}

size_t Json::MemoryBytes() const {
  using json_internal::BlockBytes;
  using json_internal::StringBytes;
  size_t bytes = sizeof(Json);
  if (string() != nullptr) {
    bytes += StringBytes(string()->capacity());
  } else if (big_integer() != nullptr) {
    bytes += StringBytes(big_integer()->digits.size());
  } else if (packed_list() != nullptr) {
    bytes += BlockBytes(packed_list()->integers.size() * sizeof(int32_t));
  } else if (array() != nullptr) {
    bytes += BlockBytes(array()->capacity() * sizeof(Json));
    for (const Json& element : *array()) {
      bytes += element.MemoryBytes() - sizeof(Json);
    }
  } else if (object() != nullptr) {
    bytes += BlockBytes(object()->capacity() * sizeof(Object::value_type));
    for (const auto& [key, value] : *object()) {
      bytes += StringBytes(key.capacity()) + value.MemoryBytes() - sizeof(Json);
    }
  }
  return bytes;
}

std::string Json::Dump(int indent) const {
  std::string out;
  Append(*this, indent, /*depth=*/0, out);
  return out;
}

}  // namespace quire
