#include "scheduler/api/dialect/body_fields.h"

#include <algorithm>

#include "common/error_details.h"
#include "common/status.h"

namespace quire::scheduler::dialect {

BodyFields::BodyFields(WorkMeter& meter, std::string_view body,
                       std::string_view defaults)
    : charge_(meter) {
  const auto parse = [this](std::string_view text, std::string_view source) {
    constexpr std::string_view kListsOfIds[] = {"prompt", "tokens"};
    Json parsed =
        Check(Json::Parse(text, source, charge_, kListsOfIds)).value_or(Json());
    if (parsed.object() == nullptr) {
      Fail(InvalidArgument("{} must be a JSON object", source));
    }
    return parsed;
  };
  fields_.body = parse(body, "the request's body");
  if (status_.ok() && !defaults.empty())
    defaults_ = parse(defaults, "defaults");
}

void BodyFields::Select(const FieldTable& table, Endpoint endpoint) {
  if (!status_.ok()) return;
  fields_ = Check(table.Select(std::move(fields_.body), endpoint))
                .value_or(ServedFields());
  if (status_.ok() && !defaults_.is_null()) ApplyDefaults(table, endpoint);
}

Json BodyFields::ParseText(std::string_view text, std::string_view path) {
  if (!status_.ok()) return nullptr;
  absl::StatusOr<Json> parsed = Json::Parse(text, path, charge_);
  if (absl::IsInvalidArgument(parsed.status())) {
    parsed = WithField(parsed.status(), path);
  }
  return Check(std::move(parsed)).value_or(Json());
}

bool BodyFields::IsDefault(std::string_view name) const {
  return std::ranges::count(defaulted_, name) > 0;
}

void BodyFields::Require(std::string_view name, std::string_view type) {
  if ((*this)[name].missing())
    Refuse(name, fmt::format("is required: {}", type));
}

void BodyFields::ApplyDefaults(const FieldTable& table, Endpoint endpoint) {
  // As in the Sampling message, a default seed of -1 is a seed like any other.
  const bool has_seed = defaults_["seed"].WholeNumber() == -1;
  absl::StatusOr<ServedFields> defaults =
      table.Select(std::move(defaults_), endpoint);
  if (!defaults.ok()) return Fail(WithContext(defaults.status(), "defaults"));
  if (has_seed) defaults->body.Set("seed", -1);
  // max_completion_tokens outranks max_tokens, but a default outranks nothing.
  const bool has_length =
      fields_.unlimited_length || !fields_.body["max_tokens"].is_null();
  fields_.unlimited_length |= defaults->unlimited_length;
  for (auto& [name, value] : *defaults->body.object()) {
    if (has_length && (name == "max_tokens" || name == "max_completion_tokens"))
      continue;
    if (!fields_.body[name].is_null()) continue;
    fields_.body.Set(name, std::move(value));
    defaulted_.push_back(name);
  }
  fields_.ignored.insert(fields_.ignored.end(), defaults->ignored.begin(),
                         defaults->ignored.end());
}

}  // namespace quire::scheduler::dialect
