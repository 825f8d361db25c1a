#ifndef QUIRE_SCHEDULER_API_DIALECT_BODY_FIELDS_H_
#define QUIRE_SCHEDULER_API_DIALECT_BODY_FIELDS_H_

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/work_meter.h"
#include "scheduler/api/dialect/field_table.h"

namespace quire::scheduler::dialect {

// A request's parsed body, and the first error that reading it has met. A
// caller reads every field, and then checks status() once.
class BodyFields {
 public:
  // `defaults` is an object of values for fields that `body` leaves unset.
  // The trees, and the copies that are read from them, are charged to `meter`.
  BodyFields(WorkMeter& meter, std::string_view body,
             std::string_view defaults = "");

  // Keeps only the fields that `endpoint` serves. Call it before reading any.
  void Select(const FieldTable& table, Endpoint endpoint);

  // The reader is valid until the next call of Select or Take.
  JsonReader operator[](std::string_view name) const {
    return JsonReader::OfRequest(fields_.body)[name];
  }
  // Moves a field's tree out of the body. Returns null if it is absent.
  Json Take(std::string_view name) { return fields_.body.Remove(name); }

  // These charge for memory, and return whether it may be allocated.
  bool Charge(size_t bytes) {
    if (status_.ok()) Fail(charge_.Add(bytes));
    return status_.ok();
  }
  bool MayCopy(const JsonReader& field) {
    return status_.ok() && Charge(field.value().MemoryBytes());
  }

  // Returns the value in `result`, or records its error and returns nothing.
  template <typename T>
  std::optional<T> Check(absl::StatusOr<T> result) {
    Fail(result.status());
    return result.ok() ? std::optional(*std::move(result)) : std::nullopt;
  }
  // Returns nothing if the field is missing or has the wrong type.
  template <typename T>
  std::optional<T> Get(const JsonReader& field) {
    if (field.missing()) return std::nullopt;
    if constexpr (std::is_same_v<T, std::string>) {
      if (field.is_string() && !MayCopy(field)) return std::nullopt;
    }
    return Check(field.As<T>());
  }
  template <typename T>
  std::optional<T> Get(std::string_view name) {
    return Get<T>((*this)[name]);
  }
  bool IsSet(std::string_view name) { return Get<bool>(name).value_or(false); }
  template <typename T>
  std::vector<T> GetList(const JsonReader& list) {
    if (list.is_array() && !MayCopy(list)) return {};
    return Check(list.AsList<T>()).value_or(std::vector<T>());
  }

  // Parses the JSON text that the field at `path` holds. Null if that fails.
  Json ParseText(std::string_view text, std::string_view path);
  // Whether the field's value is from the defaults, and not from the body.
  bool IsDefault(std::string_view name) const;

  // Fails if the field is missing. `type` is what it should be: "a list".
  void Require(std::string_view name, std::string_view type);
  // Reports a field that has no effect, where the table cannot.
  void Ignore(std::string_view path) { fields_.Ignore(path); }

  void Fail(const absl::Status& error) { status_.Update(error); }
  // Fails with the message "`name` `problem`".
  void Refuse(std::string_view name, std::string_view problem) {
    Fail((*this)[name].Error(problem));
  }
  const absl::Status& status() const { return status_; }

  // What Select found: see ServedFields.
  const std::vector<FieldAlias>& aliases() const { return fields_.aliases; }
  const std::vector<std::string>& ignored() const { return fields_.ignored; }
  bool unlimited_length() const { return fields_.unlimited_length; }

 private:
  void ApplyDefaults(const FieldTable& table, Endpoint endpoint);

  MemoryCharge charge_;
  ServedFields fields_;
  Json defaults_;
  std::vector<std::string> defaulted_;
  absl::Status status_;
};

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_BODY_FIELDS_H_
