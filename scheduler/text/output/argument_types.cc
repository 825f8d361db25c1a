#include "scheduler/text/output/argument_types.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "common/text.h"

namespace quire::scheduler {
namespace {

// Bounds the stack, and ends a cycle of references.
constexpr int kMaxDepth = 100;

std::span<const Json> ElementsOf(const Json& list) {
  if (list.array() == nullptr) return {};
  return *list.array();
}

TypeSet TypeOfValue(const Json& value) {
  if (value.is_null()) return kNullType;
  if (const bool* flag = value.boolean()) return *flag ? kTrueType : kFalseType;
  if (value.string() != nullptr) return kStringType;
  if (value.object() != nullptr) return kObjectType;
  return value.array() != nullptr ? kArrayType : kNumberType;
}

TypeSet TypeNamed(const Json& name) {
  constexpr std::pair<std::string_view, TypeSet> kNames[] = {
      {"string", kStringType},  {"number", kNumberType},
      {"integer", kNumberType}, {"boolean", kTrueType | kFalseType},
      {"null", kNullType},      {"object", kObjectType},
      {"array", kArrayType}};
  for (const auto& [known, types] : kNames) {
    if (name.string() != nullptr && *name.string() == known) return types;
  }
  return kAnyType;
}

// The union of `types_of` over a list. What is not a list limits nothing.
template <typename Function>
TypeSet UnionOf(const Json& list, const Function& types_of) {
  TypeSet types = list.array() != nullptr ? 0 : kAnyType;
  for (const Json& element : ElementsOf(list)) types |= types_of(element);
  return types;
}

class SchemaReader {
 public:
  explicit SchemaReader(const Json& root) : root_(root) {}

  TypeSet TypesOf(const Json& schema, int depth = 0) {
    if (schema.boolean() != nullptr) return *schema.boolean() ? kAnyType : 0;
    if (depth > kMaxDepth) return kAnyType;
    const auto [known, is_new] = types_.try_emplace(&schema, kAnyType);
    if (!is_new) return known->second;
    const auto nested = [&](const Json& part) {
      return TypesOf(part, depth + 1);
    };
    TypeSet types =
        TypeNamed(schema["type"]) & UnionOf(schema["type"], TypeNamed);
    if (TypeOfValue(schema["nullable"]) == kTrueType) types |= kNullType;
    types &= UnionOf(schema["enum"], TypeOfValue) &
             UnionOf(schema["anyOf"], nested) &
             UnionOf(schema["oneOf"], nested);
    for (const Json& part : ElementsOf(schema["allOf"])) types &= nested(part);
    if (const Json* value = schema.Find("const")) types &= TypeOfValue(*value);
    if (const Json* target = Follow(schema)) types &= nested(*target);
    return types_[&schema] = types;
  }

  // The target of the schema's "$ref", if that is a pointer into the root.
  const Json* Follow(const Json& schema) {
    const std::string* reference = schema["$ref"].string();
    if (reference == nullptr || !reference->starts_with("#/")) return nullptr;
    const Json* target = &root_;
    for (const std::string_view step :
         SplitAt(std::string_view(*reference).substr(1), "/")) {
      target = Child(*target, Unescaped(step));
      if (target == nullptr) break;
    }
    return target;
  }

 private:
  static std::string Unescaped(std::string_view step) {
    std::string key;
    for (size_t i = 0; i < step.size(); ++i) {
      const bool escaped = step[i] == '~' && i + 1 < step.size();
      key += !escaped ? step[i] : step[++i] == '1' ? '/' : '~';
    }
    return key;
  }

  const Json* Child(const Json& parent, const std::string& key) {
    if (parent.object() == nullptr) {
      const std::span<const Json> elements = ElementsOf(parent);
      const size_t index = ParseNumber<size_t>(key).value_or(elements.size());
      return index < elements.size() ? &elements[index] : nullptr;
    }
    // Json::Find is a linear search, and a schema may have many definitions.
    auto& children = children_[&parent];
    if (children.empty()) {
      for (const auto& [name, child] : *parent.object())
        children.emplace(name, &child);
    }
    const auto found = children.find(key);
    return found == children.end() ? nullptr : found->second;
  }

  const Json& root_;
  absl::flat_hash_map<const Json*, TypeSet> types_;
  absl::flat_hash_map<const Json*, std::map<std::string_view, const Json*>>
      children_;
};

bool IsAnyText(const Json& schema) {
  constexpr std::string_view kHarmless[] = {"type", "title", "description",
                                            "default", "examples"};
  return TypeNamed(schema["type"]) == kStringType &&
         std::ranges::all_of(*schema.object(), [&](const auto& field) {
           return std::ranges::count(kHarmless, field.first) > 0;
         });
}

// It is "$ref" only if there is no other.
std::string_view OtherKeywordOf(const Json& schema) {
  for (const std::string_view keyword :
       {"allOf", "anyOf", "oneOf", "not", "if", "enum", "const",
        "minProperties", "maxProperties", "patternProperties", "propertyNames",
        "dependencies", "dependentRequired", "dependentSchemas",
        "unevaluatedProperties", "$ref"}) {
    if (schema.Find(keyword) != nullptr) return keyword;
  }
  return {};
}

}  // namespace

ArgumentTypes ArgumentTypes::Of(const Json& parameters) {
  SchemaReader reader(parameters);
  const Json* target = reader.Follow(parameters);
  const bool only_refers =
      target != nullptr && OtherKeywordOf(parameters) == "$ref" &&
      parameters["properties"].is_null() && parameters["required"].is_null();
  const Json& schema = only_refers ? *target : parameters;
  ArgumentTypes types = {.other_keyword = OtherKeywordOf(schema)};
  if ((reader.TypesOf(schema) & kObjectType) == 0) types.other_keyword = "type";
  const Json::Object* properties = schema["properties"].object();
  if (properties != nullptr) {
    for (const auto& [name, property] : *properties) {
      types.declared[name] = {.types = reader.TypesOf(property),
                              .is_any_text = IsAnyText(property)};
    }
  }
  const Json& additional = schema["additionalProperties"];
  const TypeSet additional_types = reader.TypesOf(additional);
  if (properties == nullptr || !additional.is_null())
    types.others = additional_types;
  for (const Json& name : ElementsOf(schema["required"])) {
    if (name.string() == nullptr) continue;
    types.declared.try_emplace(*name.string(), Argument{additional_types})
        .first->second.required = true;
  }
  return types;
}

TypeSet ArgumentTypes::TypesOf(std::string_view name) const {
  const auto found = declared.find(name);
  if (found != declared.end()) return found->second.types;
  return others != 0 ? others : kAnyType;
}

}  // namespace quire::scheduler
