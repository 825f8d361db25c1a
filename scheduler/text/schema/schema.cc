#include "scheduler/text/schema/schema.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace quire::scheduler::lark {
namespace {

constexpr int kMaxDepth = 200;

Verdict From(bool holds) { return holds ? Verdict::kYes : Verdict::kNo; }
Verdict Not(Verdict verdict) {
  return verdict == Verdict::kMaybe ? verdict : From(verdict == Verdict::kNo);
}

Verdict JudgeNumber(const Schema& schema, Number number) {
  if (!schema.interval.Has(number)) return Verdict::kNo;
  if (schema.divisor == nullptr) return Verdict::kYes;
  // Most decimal fractions are inexact in binary.
  const Number divisor = NumberOf(*schema.divisor);
  const Number slack = divisor == std::floor(divisor) ? 0 : 1e-9L * divisor;
  return From(std::abs(std::remainder(number, divisor)) <= slack);
}

Verdict JudgeString(const Schema& schema, const std::string& text,
                    Effort& effort) {
  effort.Spend(text.size() / 16);
  Verdict verdict = From(schema.length.Has(std::ranges::count_if(
      text, [](char byte) { return (byte & 0xC0) != 0x80; })));
  if (schema.pattern != nullptr) {
    verdict = std::min(verdict, schema.pattern->Search(text, effort));
  }
  if (schema.not_pattern != nullptr) {
    verdict = std::min(verdict, Not(schema.not_pattern->Search(text, effort)));
  }
  return verdict;
}

Verdict JudgeAll(const Conjunction& schemas, const Json& value, Effort& effort,
                 int depth) {
  Verdict verdict = Verdict::kYes;
  for (const Schema* schema : schemas) {
    verdict = std::min(verdict, schema->Judge(value, effort, depth + 1));
  }
  return verdict;
}

Verdict JudgeArray(const Schema& schema, const Json::Array& items,
                   Effort& effort, int depth) {
  Verdict verdict = From(schema.num_items.Has(items.size()));
  std::unordered_set<std::string> seen;
  for (size_t i = 0; i < items.size() && effort.Spend(1); ++i) {
    if (schema.unique_items) {
      std::string identity = IdentityOf(items[i]);
      effort.Spend(identity.size());
      if (!seen.insert(std::move(identity)).second) return Verdict::kNo;
    }
    Conjunction rules;
    schema.AddForItem(i, rules);
    verdict = std::min(verdict, JudgeAll(rules, items[i], effort, depth));
  }
  return verdict;
}

Verdict JudgeObject(const Schema& schema, const Json& object, Effort& effort,
                    int depth) {
  const Json::Object& members = *object.object();
  Verdict verdict = From(schema.num_properties.Has(members.size()));
  for (const std::string_view name : schema.required) {
    if (!effort.Spend(1 + members.size()) || object.Find(name) == nullptr) {
      return Verdict::kNo;
    }
  }
  for (const auto& [name, value] : members) {
    Conjunction by_any;
    Conjunction by_all;
    schema.AddForProperty(name, /*strictly=*/true, by_any, effort);
    schema.AddForProperty(name, /*strictly=*/false, by_all, effort);
    Verdict own = JudgeAll(by_all, value, effort, depth);
    if (by_any != by_all) own = std::min(own, Verdict::kMaybe);
    if (schema.property_names != nullptr) {
      own =
          std::min(own, schema.property_names->Judge(name, effort, depth + 1));
    }
    verdict = std::min(verdict, own);
  }
  return verdict;
}

}  // namespace

Types TypeOf(const Json& value) {
  if (value.is_null()) return kNull;
  if (value.boolean() != nullptr) return kBoolean;
  if (value.string() != nullptr) return kString;
  if (value.array() != nullptr) return kArray;
  if (value.object() != nullptr) return kObject;
  const double* real = value.real();
  return real != nullptr && *real != std::floor(*real) ? kFraction : kInteger;
}

Number NumberOf(const Json& value) {
  if (const int64_t* integer = value.integer()) return *integer;
  if (const double* real = value.real()) return *real;
  return std::strtold(value.big_integer()->digits.c_str(), nullptr);
}

std::string IdentityOf(const Json& value) {
  std::vector<std::string> parts;
  if (const Json::Array* items = value.array()) {
    for (const Json& item : *items) parts.push_back(IdentityOf(item));
    return "[" + Join(parts, ",") + "]";
  }
  if (const Json::Object* members = value.object()) {
    for (const auto& [name, member] : *members) {
      parts.push_back(Quoted(name) + IdentityOf(member));
    }
    std::ranges::sort(parts);
    return "{" + Join(parts, ",") + "}";
  }
  const std::optional<int64_t> whole = value.WholeNumber();
  return whole ? std::to_string(*whole) : value.Dump();
}

void Schema::AddForProperty(std::string_view name, bool strictly,
                            Conjunction& result, Effort& effort) const {
  effort.Spend(1 + name.size() / 32 + result.size() / 8);
  const auto listed = properties.find(name);
  Verdict covered = From(listed != properties.end());
  if (listed != properties.end()) Conjoin(listed->second, result);
  const Verdict enough = strictly ? Verdict::kMaybe : Verdict::kYes;
  for (const auto& [regex, schema] : pattern_properties) {
    if (!effort.ok()) return;
    const Verdict matches = regex->Search(name, effort);
    if (matches >= enough) Conjoin(schema, result);
    covered = std::max(covered, matches);
  }
  if (Not(covered) >= enough) Conjoin(other_properties, result);
}

void Schema::AddForItem(size_t index, Conjunction& result) const {
  Conjoin(index < first_items.size() ? first_items[index] : other_items,
          result);
}

Verdict Schema::Judge(const Json& value, Effort& effort, int depth) const {
  if (depth > kMaxDepth)
    effort.Fail("has a `$ref` that loops, or is nested too deeply");
  Verdict verdict = JudgeLocally(value, effort, depth);
  if (verdict == Verdict::kNo) return verdict;
  verdict = std::min(verdict, JudgeAll(all_of, value, effort, depth));
  Verdict any = From(any_of.empty());
  for (const Schema* option : any_of) {
    if (any == Verdict::kYes) break;
    any = std::max(any, option->Judge(value, effort, depth + 1));
  }
  Verdict one = From(one_of.empty());
  Verdict two = Verdict::kNo;
  for (const Schema* option : one_of) {
    const Verdict holds = option->Judge(value, effort, depth + 1);
    two = std::max(two, std::min(one, holds));
    one = std::max(one, holds);
  }
  verdict = std::min({verdict, any, one, Not(two)});
  if (negated != nullptr) {
    verdict = std::min(verdict, Not(negated->Judge(value, effort, depth + 1)));
  }
  if (optional_part != nullptr &&
      optional_part->Judge(value, effort, depth + 1) != Verdict::kYes) {
    verdict = std::min(verdict, Verdict::kMaybe);
  }
  return verdict;
}

Verdict Schema::JudgeLocally(const Json& value, Effort& effort,
                             int depth) const {
  const Types type = TypeOf(value);
  if (!effort.Spend(1) || (types & type) == 0) return Verdict::kNo;
  if (constants != nullptr || not_constants != nullptr) {
    const std::string identity = IdentityOf(value);
    effort.Spend(1 + identity.size() / 8);
    if ((constants != nullptr && !constants->identities.contains(identity)) ||
        (not_constants != nullptr &&
         not_constants->identities.contains(identity))) {
      return Verdict::kNo;
    }
  }
  if ((type & kNumber) != 0) return JudgeNumber(*this, NumberOf(value));
  if (type == kString) return JudgeString(*this, *value.string(), effort);
  if (type == kArray) return JudgeArray(*this, *value.array(), effort, depth);
  if (type == kObject) return JudgeObject(*this, value, effort, depth);
  return Verdict::kYes;
}

void Conjoin(const Schema* schema, Conjunction& conjunction) {
  // The limit ends a cycle of references, which is refused later.
  for (int hops = 0;
       schema != nullptr && schema->essence != schema && hops < kMaxDepth;
       ++hops) {
    schema = schema->essence;
  }
  if (schema != nullptr &&
      std::ranges::find(conjunction, schema) == conjunction.end()) {
    conjunction.push_back(schema);
  }
}

Schema& SchemaPool::NewSchema(std::string path) {
  effort_.Hold(2 * sizeof(Schema) + path.size());
  Schema& schema = schemas_.emplace_back();
  schema.path = std::move(path);
  return schema;
}

const Constants* SchemaPool::NewConstants(
    const std::vector<const Json*>& values) {
  Constants& constants = constants_.emplace_back();
  for (const Json* value : values) {
    std::string identity = IdentityOf(*value);
    if (!effort_.Hold(128 + identity.size())) break;
    if (constants.identities.insert(std::move(identity)).second) {
      constants.list.push_back(value);
    }
  }
  return &constants;
}

absl::StatusOr<const Regex*> SchemaPool::ParseRegex(
    const std::string& pattern) {
  auto known = regexes_.find(pattern);
  if (known == regexes_.end()) {
    known = regexes_.emplace(pattern, Regex::Parse(pattern, effort_)).first;
  }
  QUIRE_RETURN_IF_ERROR(known->second.status());
  return &*known->second;
}

void SchemaPool::Refuse(std::string_view keyword, const Schema& where,
                        std::string_view problem) {
  if (!exact_) return;
  effort_.Fail("has `{}` at {}, which {}", keyword, Excerpt(where.path),
               problem);
}

}  // namespace quire::scheduler::lark
