#ifndef QUIRE_SCHEDULER_API_OPENAI_BODY_FIELDS_H_
#define QUIRE_SCHEDULER_API_OPENAI_BODY_FIELDS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/json/tree.h"
#include "common/request_fields.h"

namespace quire::scheduler::openai {

// Reads the fields of a request's JSON body, where null means absent. It keeps
// the first error, so a caller reads on and looks at `status` once.
class BodyFields {
 public:
  explicit BodyFields(std::string_view body);

  // Keeps only the fields that `endpoint` serves. Call it before reading any.
  void Select(Endpoint endpoint);

  // Null if absent.
  const Json& operator[](std::string_view name) const {
    return fields_.body[name];
  }

  // T is bool, int32_t, int64_t, float or std::string. Nothing for a null, or
  // after an error that names the value.
  template <typename T>
  std::optional<T> Convert(const Json& value, std::string_view name);
  template <typename T>
  std::optional<T> Get(std::string_view name) {
    return Convert<T>((*this)[name], name);
  }

  // From a list without nulls. T is int32_t or std::string.
  template <typename T>
  std::vector<T> ConvertList(const Json& list, std::string_view name);

  // InvalidArgument: "`name` `problem`".
  void Refuse(std::string_view name, std::string_view problem);
  // "`name` must be `expected`, not ...", or "is required" for a null.
  void RefuseType(const Json& value, std::string_view name,
                  std::string_view expected);
  void Fail(const absl::Status& error) { status_.Update(error); }

  const absl::Status& status() const { return status_; }

  // What Select found.
  const std::vector<FieldAlias>& aliases() const { return fields_.aliases; }
  const std::vector<std::string>& ignored() const { return fields_.ignored; }
  bool unlimited_length() const { return fields_.unlimited_length; }

 private:
  ServedFields fields_;
  absl::Status status_;
};

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_BODY_FIELDS_H_
