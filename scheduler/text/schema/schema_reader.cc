#include <algorithm>
#include <map>
#include <optional>

#include "scheduler/text/schema/schema.h"
#include "scheduler/text/schema/schema_references.h"
#include "scheduler/text/schema/string_formats.h"

namespace quire::scheduler::lark {
namespace {

constexpr size_t kMaxPathBytes = 200;
// No output is long enough to meet a larger minimum.
constexpr int64_t kMaxMinimum = 1'000'000;

bool IsNumber(const Json& value) { return (TypeOf(value) & kNumber) != 0; }
bool IsTrue(const Json& value) {
  return value.boolean() != nullptr && *value.boolean();
}
bool AllowsAll(const Json& schema) {
  return IsTrue(schema) ||
         (schema.object() != nullptr && schema.object()->empty());
}

std::optional<Types> TypeNamed(const Json& name) {
  for (const auto& [text, types] : {std::pair{"null", kNull},
                                    {"boolean", kBoolean},
                                    {"integer", kInteger},
                                    {"number", kNumber},
                                    {"string", kString},
                                    {"array", kArray},
                                    {"object", kObject}}) {
    if (name.string() != nullptr && *name.string() == text) return types;
  }
  return std::nullopt;
}

// Works through a queue, since references can chain without limit.
class Reader {
 public:
  Reader(const Json& document, SchemaPool& pool)
      : draft_(DraftOf(document)),
        pool_(pool),
        references_(document, pool.effort()) {}

  const Schema* Read(const Json& document) {
    const Schema* root = Find(document, "#");
    if (draft_ == Draft::k3)
      pool_.Refuse("$schema", *root, "is before draft 4");
    for (size_t i = 0; i < queue_.size() && pool_.effort().ok(); ++i) {
      const auto [json, schema] = queue_[i];
      Fill(*json, *schema);
    }
    return root;
  }

 private:
  // One keyword of a schema.
  struct Entry {
    const Json& parent;
    std::string_view name;
    const Json& value;
    Schema& schema;
  };
  // It returns false if the value is malformed.
  using Handler = bool (Reader::*)(const Entry&);
  struct Keyword {
    Handler read = nullptr;
    Draft first = Draft::k3;
    Draft last = Draft::k2020;
  };

  // Any other keyword is an annotation, or is read with one of these.
  static const Keyword* FindKeyword(std::string_view name) {
    static const auto& keywords = *new std::map<std::string_view, Keyword>{
        {"$ref", {&Reader::Reference}},
        {"$dynamicRef", {&Reader::Unenforced}},
        {"$recursiveRef", {&Reader::Unenforced}},
        {"type", {&Reader::Type}},
        {"enum", {&Reader::Enum}},
        {"const", {&Reader::Const, Draft::k6}},
        {"minimum", {&Reader::Bound}},
        {"maximum", {&Reader::Bound}},
        {"exclusiveMinimum", {&Reader::Bound}},
        {"exclusiveMaximum", {&Reader::Bound}},
        {"multipleOf", {&Reader::Divisor}},
        {"minLength", {&Reader::Count}},
        {"maxLength", {&Reader::Count}},
        {"pattern", {&Reader::Pattern}},
        {"format", {&Reader::Format}},
        {"minItems", {&Reader::Count}},
        {"maxItems", {&Reader::Count}},
        {"items", {&Reader::Items}},
        {"prefixItems", {&Reader::PrefixItems, Draft::k2020}},
        {"uniqueItems", {&Reader::UniqueItems}},
        {"contains", {&Reader::Unenforced}},
        {"unevaluatedItems", {&Reader::Unevaluated}},
        {"minProperties", {&Reader::Count}},
        {"maxProperties", {&Reader::Count}},
        {"properties", {&Reader::Properties}},
        {"patternProperties", {&Reader::PatternProperties}},
        {"additionalProperties", {&Reader::AdditionalProperties}},
        {"unevaluatedProperties", {&Reader::Unevaluated}},
        {"propertyNames", {&Reader::PropertyNames, Draft::k6}},
        {"required", {&Reader::Required}},
        {"dependencies", {&Reader::Dependencies, Draft::k3, Draft::k7}},
        {"dependentRequired", {&Reader::Dependencies, Draft::k2019}},
        {"dependentSchemas", {&Reader::Dependencies, Draft::k2019}},
        {"allOf", {&Reader::Combination}},
        {"anyOf", {&Reader::Combination}},
        {"oneOf", {&Reader::Combination}},
        {"not", {&Reader::Not}},
        {"if", {&Reader::If, Draft::k7}},
    };
    const auto found = keywords.find(name);
    return found == keywords.end() ? nullptr : &found->second;
  }

  const Schema* Find(const Json& json, std::string_view path) {
    Schema*& schema = schemas_[&json];
    if (schema == nullptr) {
      schema = &pool_.NewSchema(std::string(path.substr(0, kMaxPathBytes)));
      queue_.emplace_back(&json, schema);
    }
    return schema;
  }
  const Schema* Child(const Entry& entry, const Json& json,
                      std::string_view key = {}) {
    return Find(json, fmt::format("{}/{}{}{}", entry.schema.path, entry.name,
                                  key.empty() ? "" : "/", key));
  }
  // Returns null if there is no such keyword.
  const Schema* Sibling(const Entry& entry, std::string_view name) {
    const Json* json = entry.parent.Find(name);
    if (json == nullptr) return nullptr;
    return Child({entry.parent, name, *json, entry.schema}, *json);
  }
  bool Children(const Entry& entry, std::vector<const Schema*>& result) {
    if (entry.value.array() == nullptr) return false;
    size_t index = 0;
    for (const Json& json : *entry.value.array()) {
      if (!pool_.effort().ok()) break;
      result.push_back(Child(entry, json, std::to_string(index++)));
    }
    return true;
  }
  // Returns a new schema that `schema` includes.
  Schema& Conjunct(Schema& schema) {
    Schema& added = pool_.NewSchema(schema.path);
    schema.all_of.push_back(&added);
    return added;
  }

  void Fill(const Json& json, Schema& schema) {
    schema.essence = nullptr;
    if (json.object() == nullptr) {
      if (json.boolean() != nullptr && !IsTrue(json)) {
        schema.types = 0;
        schema.essence = &schema;
      } else if (json.boolean() == nullptr && pool_.exact()) {
        pool_.effort().Fail("is not a schema at {}: it must be an object",
                            Excerpt(schema.path));
      }
      return;
    }
    // Up to draft 7, the siblings of `$ref` do not count.
    const bool only_refers =
        draft_ <= Draft::k7 && json["$ref"].string() != nullptr;
    Schema* optional_part = nullptr;
    size_t num_keywords = 0;
    for (const auto& [name, value] : *json.object()) {
      const Keyword* keyword = FindKeyword(name);
      if (keyword == nullptr || (only_refers && name != "$ref")) continue;
      ++num_keywords;
      const bool is_optional =
          name == "format" || draft_ < keyword->first || draft_ > keyword->last;
      if (is_optional && optional_part == nullptr) {
        schema.optional_part = optional_part = &pool_.NewSchema(schema.path);
      }
      if (!(this->*keyword->read)(
              {json, name, value, is_optional ? *optional_part : schema})) {
        pool_.Refuse(name, schema, "is malformed");
      }
    }
    if (num_keywords == 1 && schema.all_of.size() == 1) {
      schema.essence = schema.all_of[0];
    } else if (num_keywords > 0) {
      schema.essence = &schema;
    }
  }

  bool Reference(const Entry& entry) {
    const std::string* uri = entry.value.string();
    if (uri == nullptr) return false;
    if (const Json* target = references_.Resolve(entry.parent)) {
      entry.schema.all_of.push_back(Find(*target, *uri));
    } else {
      pool_.Refuse(entry.name, entry.schema,
                   fmt::format("names {}: that is not in this schema, and "
                               "nothing is fetched",
                               Excerpt(*uri)));
    }
    return true;
  }

  bool Unenforced(const Entry& entry) {
    pool_.Refuse(entry.name, entry.schema);
    return true;
  }

  bool Unevaluated(const Entry& entry) {
    return AllowsAll(entry.value) || Unenforced(entry);
  }

  bool Type(const Entry& entry) {
    const Json::Array* list = entry.value.array();
    Types types = 0;
    for (const Json& name :
         list != nullptr ? std::span(*list) : std::span(&entry.value, 1)) {
      const std::optional<Types> named = TypeNamed(name);
      if (!named) return false;
      types |= *named;
    }
    // OpenAPI's keyword is common in tools, though validators ignore it.
    if (!pool_.exact() && IsTrue(entry.parent["nullable"])) types |= kNull;
    entry.schema.types &= types;
    return true;
  }

  bool Enum(const Entry& entry) {
    if (entry.value.array() == nullptr) return false;
    std::vector<const Json*> values;
    for (const Json& value : *entry.value.array()) values.push_back(&value);
    entry.schema.constants = pool_.NewConstants(values);
    return true;
  }

  bool Const(const Entry& entry) {
    Conjunct(entry.schema).constants = pool_.NewConstants({&entry.value});
    return true;
  }

  bool Bound(const Entry& entry) {
    const bool is_lower = entry.name.ends_with("inimum");
    const bool is_exclusive = entry.name.starts_with("exclusive");
    // In draft 4 it is a flag on the other keyword.
    if (is_exclusive && entry.value.boolean() != nullptr) return true;
    if (!IsNumber(entry.value)) return false;
    const bool inclusive =
        !is_exclusive &&
        !IsTrue(
            entry.parent[is_lower ? "exclusiveMinimum" : "exclusiveMaximum"]);
    entry.schema.interval.Intersect(
        (is_lower ? Interval::Above : Interval::Below)(NumberOf(entry.value),
                                                       inclusive));
    return true;
  }

  bool Divisor(const Entry& entry) {
    if (!IsNumber(entry.value) || NumberOf(entry.value) <= 0) return false;
    if (NumberOf(entry.value) == 1) {
      entry.schema.types &= ~kFraction;
    } else {
      entry.schema.divisor = &entry.value;
    }
    return true;
  }

  bool Count(const Entry& entry) {
    if (TypeOf(entry.value) != kInteger || NumberOf(entry.value) < 0) {
      return false;
    }
    const auto count = static_cast<int64_t>(
        std::min<Number>(NumberOf(entry.value), Range::kNoLimit));
    Range& range = entry.name.ends_with("Length") ? entry.schema.length
                   : entry.name.ends_with("Items")
                       ? entry.schema.num_items
                       : entry.schema.num_properties;
    if (entry.name.starts_with("max")) {
      range.max = count;
    } else if (count <= kMaxMinimum) {
      range.min = count;
    } else {
      pool_.Refuse(entry.name, entry.schema, "is too large");
    }
    return true;
  }

  const Regex* ParseRegex(const Entry& entry, const std::string& pattern) {
    const absl::StatusOr<const Regex*> regex = pool_.ParseRegex(pattern);
    if (regex.ok()) return *regex;
    pool_.Refuse(entry.name, entry.schema,
                 fmt::format("cannot be enforced: it has {}",
                             MessageOf(regex.status())));
    return nullptr;
  }

  bool Pattern(const Entry& entry) {
    if (entry.value.string() == nullptr) return false;
    entry.schema.pattern = ParseRegex(entry, *entry.value.string());
    return true;
  }

  bool Format(const Entry& entry) {
    if (entry.value.string() == nullptr) return false;
    const std::string pattern = FormatPattern(*entry.value.string());
    if (!pattern.empty()) entry.schema.pattern = ParseRegex(entry, pattern);
    return true;
  }

  bool Items(const Entry& entry) {
    if (entry.value.array() == nullptr) {
      entry.schema.other_items = Child(entry, entry.value);
      return true;
    }
    if (entry.parent.Find("prefixItems") != nullptr) return false;
    entry.schema.other_items = Sibling(entry, "additionalItems");
    return Children(entry, entry.schema.first_items);
  }

  bool PrefixItems(const Entry& entry) {
    return Children(entry, entry.schema.first_items);
  }

  bool UniqueItems(const Entry& entry) {
    entry.schema.unique_items = IsTrue(entry.value);
    return entry.value.boolean() != nullptr;
  }

  bool Properties(const Entry& entry) {
    if (entry.value.object() == nullptr) return false;
    Schema& schema = entry.schema;
    schema.lists_properties = true;
    schema.properties_come_last = !schema.all_of.empty() ||
                                  !schema.any_of.empty() ||
                                  !schema.one_of.empty();
    for (const auto& [name, json] : *entry.value.object()) {
      if (!pool_.effort().ok()) break;
      schema.AddProperty(name, Child(entry, json, name));
    }
    return true;
  }

  bool PatternProperties(const Entry& entry) {
    if (entry.value.object() == nullptr) return false;
    for (const auto& [pattern, json] : *entry.value.object()) {
      if (!pool_.effort().ok()) break;
      if (const Regex* regex = ParseRegex(entry, pattern)) {
        entry.schema.pattern_properties.emplace_back(
            regex, Child(entry, json, pattern));
      } else {
        // Any name might have matched the pattern that is dropped.
        entry.schema.other_properties = &pool_.NewSchema(entry.schema.path);
      }
    }
    return true;
  }

  bool AdditionalProperties(const Entry& entry) {
    if (entry.schema.other_properties == nullptr) {
      entry.schema.other_properties = Child(entry, entry.value);
    }
    return true;
  }

  bool PropertyNames(const Entry& entry) {
    entry.schema.property_names = Child(entry, entry.value);
    return true;
  }

  bool Required(const Entry& entry) {
    const Json::Array* names = entry.value.array();
    if (names == nullptr || !pool_.effort().Hold(32 * names->size())) {
      return false;
    }
    for (const Json& name : *names) {
      if (name.string() == nullptr) return false;
      entry.schema.required.emplace_back(*name.string());
    }
    return true;
  }

  bool Dependencies(const Entry& entry) {
    if (entry.value.object() == nullptr) return false;
    for (const auto& [name, json] : *entry.value.object()) {
      if (!pool_.effort().ok()) break;
      Schema& nothing = pool_.NewSchema(entry.schema.path);
      nothing.types = 0;
      Schema& absent = pool_.NewSchema(entry.schema.path);
      absent.AddProperty(name, &nothing);
      Schema& present = pool_.NewSchema(entry.schema.path);
      present.types = kObject;
      present.required.emplace_back(name);
      if (json.array() == nullptr) {
        present.all_of.push_back(Child(entry, json, name));
      } else if (!Required({entry.parent, entry.name, json, present})) {
        return false;
      }
      Conjunct(entry.schema).any_of = {&absent, &present};
    }
    return true;
  }

  // With keywords dropped a subschema allows too much, and so its negation too
  // little. Only an exact schema, therefore, has negations.
  bool Combination(const Entry& entry) {
    Schema& schema = entry.schema;
    if (entry.value.array() == nullptr || entry.value.array()->empty()) {
      return false;
    }
    return Children(entry, entry.name == "allOf"   ? schema.all_of
                           : entry.name == "anyOf" ? schema.any_of
                           : pool_.exact()         ? schema.one_of
                                                   : Conjunct(schema).any_of);
  }

  bool Not(const Entry& entry) {
    if (pool_.exact()) entry.schema.negated = Child(entry, entry.value);
    return true;
  }

  bool If(const Entry& entry) {
    const Schema* then = Sibling(entry, "then");
    const Schema* otherwise = Sibling(entry, "else");
    if (then == nullptr && otherwise == nullptr) return true;
    Schema& met = pool_.NewSchema(entry.schema.path);
    Schema& unmet = pool_.NewSchema(entry.schema.path);
    met.all_of.push_back(Child(entry, entry.value));
    if (pool_.exact()) unmet.negated = met.all_of[0];
    unmet.negating_keyword = "if";
    if (then != nullptr) met.all_of.push_back(then);
    if (otherwise != nullptr) unmet.all_of.push_back(otherwise);
    Conjunct(entry.schema).any_of = {&met, &unmet};
    return true;
  }

  const Draft draft_;
  SchemaPool& pool_;
  References references_;
  std::unordered_map<const Json*, Schema*> schemas_;
  std::vector<std::pair<const Json*, Schema*>> queue_;
};

}  // namespace

const Schema* ReadSchema(const Json& document, SchemaPool& pool) {
  return Reader(document, pool).Read(document);
}

}  // namespace quire::scheduler::lark
