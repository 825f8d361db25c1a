#include "scheduler/api/dialect/field_table.h"

#include <algorithm>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "common/text.h"
#include "common/utf8.h"

namespace quire::scheduler::dialect {
namespace {

constexpr size_t kMaxIgnored = 1024;
constexpr size_t kMaxNameBytes = 256;
// More than any setting that could be accepted takes as a tree.
constexpr size_t kMaxSettingBytes = size_t{256} << 10;

// JSON text in which 1.0 is 1 and an object has no null fields. Values that are
// too large to be settings are all alike, and are not copied.
std::string Canonical(const Json& value) {
  if (const auto whole = value.WholeNumber()) return std::to_string(*whole);
  if (value.MemoryBytes() > kMaxSettingBytes) return "too large";
  if (value.object() == nullptr) return value.Dump();
  Json::Object fields = *value.object();
  std::erase_if(fields,
                [](const auto& field) { return field.second.is_null(); });
  return Json(std::move(fields)).Dump();
}

// A list of one stands for its element, as in `stop`.
std::string CanonicalSetting(const Json& value) {
  const Json::Array* list = value.array();
  return Canonical(list != nullptr && list->size() == 1 ? list->front()
                                                        : value);
}

absl::Status RefusalOf(const Field& field) {
  std::string problem = "is not supported";
  if (!field.neutral.empty()) {
    problem.append(" except as ").append(SplitAt(field.neutral, " ").front());
  }
  if (!field.advice.empty()) problem.append(": ").append(field.advice);
  return InvalidField(field.name, "{}", problem);
}

}  // namespace

bool IsNeutral(const Json& value, std::string_view neutral) {
  if (value.is_null()) return true;
  if (neutral.empty()) return false;
  const std::vector<std::string_view> values = SplitAt(neutral, " ");
  return std::find(values.begin(), values.end(), Canonical(value)) !=
         values.end();
}

void ServedFields::Ignore(std::string_view name) {
  if (ignored.size() == kMaxIgnored) return;
  name = name.substr(0, kMaxNameBytes);
  ignored.emplace_back(name.substr(0, WellFormedPrefixSize(name)));
}

FieldTable::FieldTable(std::span<const Field> fields, const FieldTable* base)
    : fields_(fields.begin(), fields.end()) {
  if (base != nullptr) {
    for (const Field& field : base->fields_) {
      if (std::ranges::count(fields, field.name, &Field::name) == 0) {
        fields_.push_back(field);
      }
    }
  }
  std::ranges::sort(fields_, {}, &Field::name);
}

absl::StatusOr<ServedFields> FieldTable::Select(Json body,
                                                Endpoint endpoint) const {
  ServedFields result = {.body = std::move(body)};
  result.unlimited_length = AsksForUnlimitedLength(result.body);
  QUIRE_ASSIGN_OR_RETURN(const std::vector<const Field*> served,
                         KeepServed(result.body, "", endpoint, result));
  for (const Field* const field : served) {
    if (field->served_as == field->name) continue;
    Json value = result.body.Remove(field->name);
    // Front ends send a setting under several names, to suit any server.
    if (const Json& rival = result.body[field->served_as]; rival.is_null()) {
      result.body.Set(field->served_as, std::move(value));
      result.aliases.push_back({field->name, field->served_as});
    } else if (CanonicalSetting(rival) != CanonicalSetting(value)) {
      return InvalidField(
          field->name,
          "is another name for {}, which is given with a different value",
          field->served_as);
    }
  }
  return result;
}

const Field* FieldTable::Find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(fields_, name, {}, &Field::name);
  return found != fields_.end() && found->name == name ? &*found : nullptr;
}

bool FieldTable::HasFieldsUnder(std::string_view prefix) const {
  const auto next = std::ranges::lower_bound(fields_, prefix, {}, &Field::name);
  return next != fields_.end() && next->name.starts_with(prefix);
}

bool FieldTable::AsksForUnlimitedLength(const Json& body) const {
  return std::ranges::any_of(*body.object(), [this](const auto& entry) {
    const Field* const field = Find(entry.first);
    return field != nullptr &&
           (field->served_as == "max_tokens" ||
            field->served_as == "max_completion_tokens") &&
           Canonical(entry.second) == "-1";
  });
}

// Drops the fields of `object` that are not served, and returns the entry for
// each that stays. `prefix` is the object's path in the body.
absl::StatusOr<std::vector<const Field*>> FieldTable::KeepServed(
    Json& object, std::string_view prefix, Endpoint endpoint,
    ServedFields& result) const {
  std::vector<const Field*> served;
  std::vector<Json*> values;
  for (auto& [key, value] : *object.object()) {
    if (value.is_null()) continue;
    const std::string name = std::string(prefix) + key.substr(0, kMaxNameBytes);
    // A dot in a key must not pass for nesting.
    const Field* const field =
        key.find('.') == std::string::npos ? Find(name) : nullptr;
    if (field == nullptr ||
        (field->endpoints & static_cast<int>(endpoint)) == 0) {
      result.Ignore(name);
    } else if (IsNeutral(value, field->neutral)) {
      continue;
    } else if (field->treatment == Field::Treatment::kServe) {
      served.push_back(field);
      values.push_back(&value);
    } else if (field->treatment == Field::Treatment::kRefuse &&
               (field->is_moot == nullptr || !field->is_moot(object))) {
      return RefusalOf(*field);
    }
  }
  Json::Object kept;
  for (size_t i = 0; i < served.size(); ++i) {
    if (values[i]->object() != nullptr) {
      const std::string inner = std::string(served[i]->name) + '.';
      if (HasFieldsUnder(inner)) {
        QUIRE_RETURN_IF_ERROR(
            KeepServed(*values[i], inner, endpoint, result).status());
      }
    }
    kept.emplace_back(served[i]->name.substr(prefix.size()),
                      std::move(*values[i]));
  }
  object = std::move(kept);
  return served;
}

}  // namespace quire::scheduler::dialect
