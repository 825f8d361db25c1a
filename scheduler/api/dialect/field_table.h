// Decides whether each field of a request is served, ignored or refused, so
// that Quire never silently drops a setting that a client relies on.

#ifndef QUIRE_SCHEDULER_API_DIALECT_FIELD_TABLE_H_
#define QUIRE_SCHEDULER_API_DIALECT_FIELD_TABLE_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/tree.h"

namespace quire::scheduler::dialect {

// What a route does, whatever its dialect calls it.
enum class Endpoint { kText = 1, kChat = 2, kTokenize = 4, kDetokenize = 8 };

// Sets of endpoints.
inline constexpr int kText = static_cast<int>(Endpoint::kText);
inline constexpr int kChat = static_cast<int>(Endpoint::kChat);
inline constexpr int kTokenize = static_cast<int>(Endpoint::kTokenize);
inline constexpr int kDetokenize = static_cast<int>(Endpoint::kDetokenize);
inline constexpr int kCompletions = kText | kChat;
inline constexpr int kMessages = kChat | kTokenize;
inline constexpr int kPrompts = kCompletions | kTokenize;
inline constexpr int kAll = kPrompts | kDetokenize;

struct Field {
  enum class Treatment { kServe, kLabel, kRefuse };

  // "a.b" is a field of the object "a", which must be served. If an object has
  // no such entries, all of its fields are kept.
  std::string_view name;
  Treatment treatment;
  int endpoints;  // Other endpoints ignore the field.
  // The values that mean the same as no field, as JSON texts with spaces
  // between.
  std::string_view neutral;
  std::string_view served_as;  // Quire's name for it.
  std::string_view advice;     // For a refusal.
  // Whether the rest of the body leaves a refused field without effect.
  bool (*is_moot)(const Json& body) = nullptr;
};

constexpr Field Served(std::string_view name, int endpoints = kCompletions,
                       std::string_view unset = "") {
  return {name, Field::Treatment::kServe, endpoints, unset, name};
}

// Only a field at the top of the body can have another name.
constexpr Field Alias(std::string_view name, std::string_view served_as,
                      std::string_view unset = "",
                      int endpoints = kCompletions) {
  return {name, Field::Treatment::kServe, endpoints, unset, served_as};
}

// A label says who asks or why. It is dropped without being reported.
constexpr Field Label(std::string_view name) {
  return {name, Field::Treatment::kLabel, kAll};
}

// Reported as having no effect, as a field that the table lacks is. This
// overrides an entry of a base table.
constexpr Field Ignored(std::string_view name) {
  return {name, Field::Treatment::kLabel, /*endpoints=*/0};
}

constexpr Field Refused(std::string_view name, std::string_view neutral = "",
                        std::string_view advice = "", int endpoints = kPrompts,
                        bool (*is_moot)(const Json&) = nullptr) {
  return {name,   Field::Treatment::kRefuse, endpoints, neutral, "", advice,
          is_moot};
}

// Whether `value` is null or one of `neutral`, which is as in Field.
bool IsNeutral(const Json& value, std::string_view neutral);

// A field that came under another name. Both views are of constants.
struct FieldAlias {
  std::string_view given;
  std::string_view served;
};

struct ServedFields {
  Json body;  // Only the served fields that are set, under Quire's names.
  std::vector<FieldAlias> aliases;
  // Fields that have no effect, and that the sender should be told of: the
  // first 1,024, with long names cut short.
  std::vector<std::string> ignored;
  // A length was given as -1, which asks for no limit, not for a default one.
  bool unlimited_length = false;

  void Ignore(std::string_view name);
};

class FieldTable {
 public:
  // A name that `fields` lacks is looked up in `base`, if there is one.
  explicit FieldTable(std::span<const Field> fields,
                      const FieldTable* base = nullptr);

  // Classifies the fields of `body`, which is an object. A refused field is an
  // error, unless its value turns the feature off. The caller checks the values
  // that remain.
  absl::StatusOr<ServedFields> Select(Json body, Endpoint endpoint) const;

 private:
  // Returns the entry for `name`, or nullptr.
  const Field* Find(std::string_view name) const;
  bool HasFieldsUnder(std::string_view prefix) const;
  bool AsksForUnlimitedLength(const Json& body) const;
  absl::StatusOr<std::vector<const Field*>> KeepServed(
      Json& object, std::string_view prefix, Endpoint endpoint,
      ServedFields& result) const;

  std::vector<Field> fields_;  // In order of name.
};

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_FIELD_TABLE_H_
