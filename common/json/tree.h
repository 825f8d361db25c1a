// The one JSON tree, for model files, requests and reports. It keeps the order
// of keys and the digits of large integers, since chat templates print both.
// To read typed values out of it, with errors, use common/json/reader.h.

#ifndef QUIRE_COMMON_JSON_TREE_H_
#define QUIRE_COMMON_JSON_TREE_H_

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace quire {

class MemoryCharge;

// A JSON value, which owns its children: a copy is deep. Copying, printing and
// destroying recurse, so code that builds a tree from input must bound its
// depth, as Parse does.
//
//   Json message = Json::Object{{"role", "user"}, {"content", text}};
//   if (const std::string* role = message["role"].string()) ...
class Json {
 public:
  using Array = std::vector<Json>;
  // Finding a key is a linear search.
  using Object = std::vector<std::pair<std::string, Json>>;
  // An integer that 64 signed bits cannot hold, as it was written.
  struct BigInteger {
    std::string digits;
  };
  // A list of small integers, such as token ids, in a tenth of an Array's
  // memory. Parse makes one only where it is asked to.
  struct PackedList {
    std::vector<int32_t> integers;
  };

  static constexpr int kMaxDepth = 64;

  // Parses in O(n log n) time, whatever the keys. `source` names the text in
  // errors. A byte-order mark is skipped; ill-formed UTF-8 and nesting beyond
  // `max_depth` are refused. A repeated key keeps its first position and its
  // last value, as in Python.
  static absl::StatusOr<Json> Parse(std::string_view text,
                                    std::string_view source,
                                    int max_depth = kMaxDepth);
  // Parses a client's text. The tree's memory is added to `charge` before any
  // of it is allocated. Within the root's `packed_fields`, a list of integers
  // of up to nine characters becomes a PackedList.
  static absl::StatusOr<Json> Parse(
      std::string_view text, std::string_view source, MemoryCharge& charge,
      std::span<const std::string_view> packed_fields = {});

  Json();
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  // NOLINTBEGIN(google-explicit-constructor): so that literals read as JSON.
  Json(std::nullptr_t) : Json() {}
  template <std::same_as<bool> T>
  Json(T value) : value_(value) {}
  template <std::integral T>
  requires(!std::same_as<T, bool>) Json(T value)
      : value_(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(BigInteger value);
  Json(PackedList value);
  Json(const char* value);
  Json(std::string_view value);
  Json(std::string value);
  Json(Array value);
  Json(Object value);
  // NOLINTEND(google-explicit-constructor)

  bool is_null() const { return value_.index() == 0; }

  // Each of these returns nullptr unless the value has that type.
  const bool* boolean() const { return std::get_if<bool>(&value_); }
  const int64_t* integer() const { return std::get_if<int64_t>(&value_); }
  const double* real() const { return std::get_if<double>(&value_); }
  const BigInteger* big_integer() const {
    return std::get_if<BigInteger>(&value_);
  }
  const PackedList* packed_list() const {
    return std::get_if<PackedList>(&value_);
  }
  PackedList* packed_list() { return std::get_if<PackedList>(&value_); }
  const std::string* string() const {
    return std::get_if<std::string>(&value_);
  }
  std::string* string() { return std::get_if<std::string>(&value_); }
  const Array* array() const { return std::get_if<Array>(&value_); }
  Array* array() { return std::get_if<Array>(&value_); }
  const Object* object() const { return std::get_if<Object>(&value_); }
  Object* object() { return std::get_if<Object>(&value_); }

  // An integer, or a real such as 16.0 that stands for one exactly.
  std::optional<int64_t> WholeNumber() const;

  // A field, or a null value if this is not an object or lacks the key.
  const Json& operator[](std::string_view key) const;
  // A field, or nullptr if there is none.
  const Json* Find(std::string_view key) const;
  Json* Find(std::string_view key);
  // Replaces a field or appends it. A value that is not an object first
  // becomes an empty one.
  void Set(std::string_view key, Json value);
  // Removes a field, if there is one, and returns its value or null.
  Json Remove(std::string_view key);

  // An estimate of the memory that the tree occupies.
  size_t MemoryBytes() const;

  // The JSON text: without spaces, or with each entry on its own line if
  // `indent` is above 0. Ill-formed UTF-8 becomes U+FFFD, and a number that is
  // not finite becomes null.
  std::string Dump(int indent = 0) const;

 private:
  std::variant<std::monostate, bool, int64_t, double, BigInteger, std::string,
               Array, Object, PackedList>
      value_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_JSON_TREE_H_
