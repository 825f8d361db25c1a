// Reads typed values out of a Json tree, from a model's file or a request. A
// value of the wrong type is an error that says where the value is.

#ifndef QUIRE_COMMON_JSON_READER_H_
#define QUIRE_COMMON_JSON_READER_H_

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/tree.h"

namespace quire {

// One value in a tree, with the path that leads to it. A field that is absent
// and a field that is null are both "missing". Cheap to copy.
//
//   QUIRE_ASSIGN_OR_RETURN(const JsonReader config, JsonReader::Load(path));
//   QUIRE_ASSIGN_OR_RETURN(factor, config["rope_scaling"]["factor"].AsOr(1.0));
class JsonReader {
 public:
  // Reads a file's tree, which this reader and all that come from it keep
  // alive. Errors start with `source`, the name of the file.
  static JsonReader OfFile(Json root, std::string source);
  // Reads a client's `value`, which must outlive the reader, and which is at
  // `path` in the request. Errors carry the path as their field (see
  // common/error_details.h), and never quote a string, which may be private.
  static JsonReader OfRequest(const Json& value, std::string path = "");

  // Json::Parse, then OfFile.
  static absl::StatusOr<JsonReader> Parse(std::string_view text,
                                          std::string source);
  // As Parse, but also accepts the Infinity and NaN that Python writes. Those
  // become strings, so only reading one as a number is an error.
  static absl::StatusOr<JsonReader> ParseFromPython(std::string_view text,
                                                    const std::string& source);
  // Reads a file with ParseFromPython.
  static absl::StatusOr<JsonReader> Load(const std::filesystem::path& path);

  const Json& value() const { return *value_; }
  bool missing() const { return value_->is_null(); }
  bool is_object() const { return value_->object() != nullptr; }
  bool is_array() const { return value_->array() != nullptr; }
  bool is_string() const { return value_->string() != nullptr; }

  // The number of elements or fields. 0 for any other type.
  size_t size() const;
  // Whether this is an object with such a field, even a null one.
  bool Contains(std::string_view key) const;

  // A field, which is missing if this is not an object or lacks the key.
  JsonReader operator[](std::string_view key) const;
  // An element of a list, or a field of an object. `index` is below size().
  JsonReader At(size_t index) const;
  // These make a path for every entry. For bulk data, use As or value().
  absl::StatusOr<std::vector<JsonReader>> Elements() const;
  absl::StatusOr<std::vector<std::pair<std::string, JsonReader>>> Fields()
      const;

  // T is bool, int32_t, int64_t, float, double or std::string. An integer may
  // be written as 16.0, as some languages print it.
  template <typename T>
  absl::StatusOr<T> As() const;
  template <typename T>
  absl::StatusOr<T> AsOr(T fallback) const {
    if (missing()) return fallback;
    return As<T>();
  }
  // T is int32_t, int64_t or std::string. A missing list is an empty one.
  template <typename T>
  absl::StatusOr<std::vector<T>> AsList() const;
  // An integer from `min` to `max`. The bounds also apply to `fallback`, which
  // may have been computed from other fields.
  absl::StatusOr<int32_t> AsInRange(int32_t min, int32_t max = kNoMax,
                                    std::optional<int32_t> fallback = {}) const;

  // OK if the value has that type, or is missing.
  absl::Status CheckOptionalList() const;
  absl::Status CheckOptionalObject() const;

  // InvalidArgument: "config.json: rope_scaling.factor `problem`".
  absl::Status Error(std::string_view problem) const;
  // The Error "must be `expected`, not ...", or "is missing".
  absl::Status WrongType(std::string_view expected) const;

 private:
  static constexpr int32_t kNoMax = std::numeric_limits<int32_t>::max();

  struct File;

  JsonReader(std::shared_ptr<const File> file, const Json& value,
             std::string path)
      : file_(std::move(file)), value_(&value), path_(std::move(path)) {}

  JsonReader Field(std::string_view key, const Json& value) const;

  std::shared_ptr<const File> file_;  // Null for a request.
  const Json* value_;
  std::string path_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_JSON_READER_H_
