// Reads JSON from model files without exceptions: a value of the wrong type is
// an error that names the file and the field.

#ifndef QUIRE_COMMON_JSON_READER_H_
#define QUIRE_COMMON_JSON_READER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"

namespace quire {

// A place in a parsed document, which it keeps alive. A field that is absent
// and one that is null are both "missing". Cheap to copy.
class JsonReader {
 public:
  // `source` names the document in errors. A byte-order mark is skipped.
  static absl::StatusOr<JsonReader> Parse(std::string_view text,
                                          std::string source);
  // As Parse, but takes the Infinity and NaN that Python writes too. They
  // become strings, so only reading one as a number is an error.
  static absl::StatusOr<JsonReader> ParseFromPython(std::string_view text,
                                                    const std::string& source);
  // Reads a file with ParseFromPython.
  static absl::StatusOr<JsonReader> Load(const std::filesystem::path& path);

  bool missing() const;
  bool is_object() const;
  bool is_array() const;
  bool is_string() const;

  // Of a list or an object; otherwise 0.
  size_t size() const;
  // Whether this is an object with such a field, even one that is null.
  bool Contains(std::string_view key) const;

  // A field of this object; missing if this is no object or has no such field.
  JsonReader operator[](std::string_view key) const;

  // T is bool, int32_t, int64_t, double or std::string.
  template <typename T>
  absl::StatusOr<T> As() const;
  template <typename T>
  absl::StatusOr<T> AsOr(T fallback) const {
    if (missing()) return fallback;
    return As<T>();
  }

  absl::StatusOr<std::vector<JsonReader>> Elements() const;
  absl::StatusOr<std::vector<std::pair<std::string, JsonReader>>> Fields()
      const;

  // InvalidArgument: "config.json: rope_scaling.factor `problem`".
  absl::Status Error(std::string_view problem) const;

  // For bulk data, where a path for each element would cost too much.
  const nlohmann::json& raw() const { return *value_; }

 private:
  struct Document;

  JsonReader(std::shared_ptr<const Document> document,
             const nlohmann::json* value, std::string path)
      : document_(std::move(document)), value_(value), path_(std::move(path)) {}

  JsonReader Field(std::string_view key, const nlohmann::json* value) const;
  absl::Status WrongType(std::string_view expected) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_JSON_READER_H_
