#ifndef QUIRE_WORKER_MODEL_FAMILIES_CONFIG_READER_H_
#define QUIRE_WORKER_MODEL_FAMILIES_CONFIG_READER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/json/reader.h"
#include "kernels/layer_params.h"

namespace quire::worker {

// Bounds far above any real model's, which keep products of sizes in range.
inline constexpr int32_t kMaxLayers = 1 << 10;
inline constexpr int32_t kMaxHeads = 1 << 10;
inline constexpr int32_t kMaxWidth = 1 << 20;
inline constexpr int32_t kMaxVocabSize = 1 << 22;
// Rotary angles need positions that fp32 holds exactly.
inline constexpr int32_t kMaxPositions = 1 << 24;

// Reads the fields of one object of config.json through a JsonReader. A bad
// field records its error, if it is the first, and yields a valid placeholder,
// so that a family's description needs no error handling. A field with no
// fallback is required, and null counts as absent.
class ConfigReader {
 public:
  // `status` outlives this reader and those made from it.
  ConfigReader(JsonReader object, absl::Status* status)
      : object_(std::move(object)), status_(status) {}

  bool Has(std::string_view key) const { return !object_[key].missing(); }
  // Whether the field is an explicit null. For a few fields, transformers does
  // not take that to mean the default.
  bool IsNull(std::string_view key) const;
  // Returns `key`, or `other` if the config has only that spelling.
  std::string_view Either(std::string_view key, std::string_view other) const {
    return !Has(key) && Has(other) ? other : key;
  }
  // Whether this is an object, and not an empty one.
  bool HasFields() const;

  ConfigReader Object(std::string_view key) const;
  bool Flag(std::string_view key, bool fallback) const;
  // A size is from 1 to `max`, and a count from 0 to `max`.
  int32_t Size(std::string_view key, int32_t max,
               std::optional<int32_t> fallback = {}) const;
  int32_t Count(std::string_view key, int32_t max, int32_t fallback) const;
  int32_t Integer(std::string_view key, int32_t fallback) const;
  // A number that is above 0 and finite, even when rounded to fp32.
  double Positive(std::string_view key,
                  std::optional<double> fallback = {}) const;
  // A list of exactly `count` such numbers.
  std::vector<float> Positives(std::string_view key, int32_t count) const;
  double Number(std::string_view key, double fallback) const;
  std::string Text(std::string_view key, std::string fallback) const;
  // These two lists are empty if the field is absent.
  std::vector<std::string> Texts(std::string_view key) const;
  std::vector<int32_t> Integers(std::string_view key) const;
  kernels::ActivationKind Activation(std::string_view key,
                                     std::string fallback) const;

  void Refuse(std::string_view key, std::string_view problem) const;
  void RefuseValue(std::string_view key, std::string_view value,
                   std::string_view supported) const;
  // Refuses a flag that is true, since it turns on something unsupported.
  void RefuseIfSet(std::string_view key) const;
  // Refuses a field that has any value but null.
  void RefuseIfPresent(std::string_view key) const;

 private:
  template <typename T>
  T ValueOr(absl::StatusOr<T> result, T placeholder) const;
  double PositiveOf(const JsonReader& number) const;

  JsonReader object_;
  absl::Status* status_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FAMILIES_CONFIG_READER_H_
