// The half of Expander that says how a schema can be failed.

#include <algorithm>

#include "scheduler/text/schema/alternatives.h"

namespace quire::scheduler::lark {

const Expander::Ways& Expander::WaysToFail(const Schema& schema) {
  const auto [entry, is_new] = ways_.try_emplace(&schema);
  Ways& ways = entry->second;
  if (!is_new) return ways;
  const auto add = [&](Types types) -> Schema& {
    Schema& way = pool_.NewSchema(schema.path);
    way.types = types;
    ways.list.push_back(&way);
    return way;
  };

  if (schema.types != kAllTypes) add(kAllTypes & ~schema.types);
  if (schema.constants != nullptr) {
    Schema& way = add(kAllTypes);
    way.not_constants = schema.constants;
    for (const Json* value : schema.constants->list) {
      way.types &= ~(TypeOf(*value) & (kArray | kObject));
    }
    ways.is_complete = way.types == kAllTypes;
  }
  const Interval& interval = schema.interval;
  if (interval.min > -Interval::kInfinity) {
    add(kNumber).interval = Interval::Below(interval.min, !interval.has_min);
  }
  if (interval.max < Interval::kInfinity) {
    add(kNumber).interval = Interval::Above(interval.max, !interval.has_max);
  }
  if (schema.pattern != nullptr) add(kString).not_pattern = schema.pattern;

  for (const std::string_view name : schema.required) {
    if (effort_.ok()) add(kObject).AddProperty(name, Negation(nullptr));
  }
  for (const auto& [type, member] : {std::pair{kString, &Schema::length},
                                     {kArray, &Schema::num_items},
                                     {kObject, &Schema::num_properties}}) {
    const Range range = schema.*member;
    if (range.min > 0) (add(type).*member).max = range.min - 1;
    if (range.max < Range::kNoLimit) (add(type).*member).min = range.max + 1;
  }
  // Of the items that share a schema, only the first is tried.
  for (size_t i = 0; i <= schema.first_items.size() && effort_.Hold(8 * i);
       ++i) {
    Conjunction item;
    schema.AddForItem(i, item);
    if (item.empty()) continue;
    Schema& way = add(kArray);
    way.num_items.min = static_cast<int64_t>(i) + 1;
    way.first_items.resize(i);
    way.first_items.push_back(Negation(item[0]));
  }

  for (const Schema* part : schema.all_of) ways.list.push_back(Negation(part));
  if (schema.negated != nullptr) ways.list.push_back(schema.negated);
  for (const auto* options : {&schema.any_of, &schema.one_of}) {
    if (options->empty()) continue;
    Schema& none = add(kAllTypes);
    for (const Schema* option : *options)
      none.all_of.push_back(Negation(option));
  }

  ways.is_complete &=
      schema.divisor == nullptr && schema.other_items == nullptr &&
      !schema.unique_items && schema.pattern_properties.empty() &&
      schema.other_properties == nullptr && schema.property_names == nullptr &&
      schema.one_of.empty() && schema.optional_part == nullptr;
  return ways;
}

std::vector<const Schema*> Expander::WaysToFailByName(
    const Schema& schema, const Alternative& context) {
  std::vector<const Schema*> ways;
  std::unordered_set<std::string_view> tried;
  const auto try_names = [&](const std::vector<std::string_view>& names) {
    for (const std::string_view name : names) {
      if (!effort_.Spend(2)) return;
      if (!tried.insert(name).second) continue;
      if (const Schema* way = BadProperty(schema, name)) ways.push_back(way);
    }
  };
  if ((context.types & kObject) == 0) return ways;
  // The names that the value is meant to have make the most natural answers.
  for (const Schema* part : context.parts) {
    try_names(part->property_order);
    try_names(part->required);
  }
  try_names(schema.property_order);
  return ways;
}

const Schema* Expander::BadProperty(const Schema& schema,
                                    std::string_view name) {
  const auto [entry, is_new] = bad_properties_.try_emplace({&schema, name});
  if (!is_new || !effort_.Hold(96)) return entry->second;
  Conjunction rules;
  schema.AddForProperty(name, /*strictly=*/false, rules, effort_);
  if (rules.empty()) return nullptr;
  Schema& value = pool_.NewSchema(schema.path);
  for (const Schema* rule : rules) value.any_of.push_back(Negation(rule));
  Schema& way = pool_.NewSchema(schema.path);
  way.types = kObject;
  way.required = {name};
  way.AddProperty(name, &value);
  return entry->second = &way;
}

// A null schema allows everything.
const Schema* Expander::Negation(const Schema* schema) {
  const Schema*& known = negations_[schema];
  if (known == nullptr) {
    Schema& negation = pool_.NewSchema(schema == nullptr ? "" : schema->path);
    negation.negated = schema;
    if (schema == nullptr) negation.types = 0;
    known = &negation;
  }
  return known;
}

}  // namespace quire::scheduler::lark
