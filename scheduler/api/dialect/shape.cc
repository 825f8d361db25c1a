#include "scheduler/api/dialect/shape.h"

#include <array>
#include <string_view>
#include <utility>
#include <variant>

#include "common/error_details.h"

namespace quire::scheduler::dialect {
namespace {

using Shape = std::optional<OutputShape>;

// One way to ask for a shape: a field, and what reads or takes its value.
struct Source {
  std::string_view name;
  Shape (*read)(BodyFields& body, Json& value, const std::string& field);
};

// Whether `narrow` asks for all that `wide` does, as far as is plain to see.
bool Implies(const OutputShape& narrow, const OutputShape& wide,
             BodyFields& body) {
  if (narrow.rule.index() != wide.rule.index()) return false;
  if (const auto* regex = std::get_if<OutputShape::Regex>(&wide.rule)) {
    return regex->pattern == std::get<OutputShape::Regex>(narrow.rule).pattern;
  }
  if (const auto* choice = std::get_if<OutputShape::Choice>(&wide.rule)) {
    return choice->texts == std::get<OutputShape::Choice>(narrow.rule).texts;
  }
  if (const auto* lark = std::get_if<OutputShape::Lark>(&wide.rule)) {
    return lark->grammar == std::get<OutputShape::Lark>(narrow.rule).grammar;
  }
  const Json& a = std::get<OutputShape::JsonSchema>(narrow.rule).schema;
  const Json& b = std::get<OutputShape::JsonSchema>(wide.rule).schema;
  const auto is_of_objects = [](const Json& schema) {
    const std::string* const type = schema["type"].string();
    return type != nullptr && *type == "object";
  };
  // Clients send a schema beside "json_object", to suit any server.
  if (is_of_objects(a) && is_of_objects(b) && b.object()->size() == 1)
    return true;
  return body.Charge(a.MemoryBytes() + b.MemoryBytes()) && a.Dump() == b.Dump();
}

void Merge(Shape next, Shape& shape, BodyFields& body) {
  if (!next || !body.status().ok()) return;
  if (shape && Implies(*shape, *next, body)) return;
  if (shape && !Implies(*next, *shape, body)) {
    return body.Fail(InvalidField(
        next->field, "differs from {}: an answer can have one constraint",
        shape->field));
  }
  shape = std::move(next);
}

std::string TakeText(BodyFields& body, Json& value, const std::string& field) {
  if (std::string* const text = value.string()) return std::move(*text);
  body.Fail(JsonReader::OfRequest(value, field).WrongType("a string"));
  return "";
}

Shape ReadSchema(BodyFields& body, Json& value, const std::string& field) {
  return SchemaShape(body, std::move(value), field);
}

Shape ReadAnyObject(BodyFields& body, Json& value, const std::string& field) {
  const auto wanted = body.Get<bool>(JsonReader::OfRequest(value, field));
  return wanted.value_or(false) ? Shape(AnyObjectShape(field)) : std::nullopt;
}

Shape ReadRegex(BodyFields& body, Json& value, const std::string& field) {
  return OutputShape{OutputShape::Regex{TakeText(body, value, field)}, field};
}

Shape ReadChoice(BodyFields& body, Json& value, const std::string& field) {
  return OutputShape{OutputShape::Choice{body.GetList<std::string>(
                         JsonReader::OfRequest(value, field))},
                     field};
}

Shape ReadLark(BodyFields& body, Json& value, const std::string& field) {
  return OutputShape{OutputShape::Lark{TakeText(body, value, field)}, field};
}

Shape ReadStructuredOutputs(BodyFields& body, Json& value,
                            const std::string& field) {
  constexpr auto kRules = std::to_array<Source>({{"json", ReadSchema},
                                                 {"json_object", ReadAnyObject},
                                                 {"regex", ReadRegex},
                                                 {"choice", ReadChoice},
                                                 {"grammar", ReadLark}});
  body.Fail(JsonReader::OfRequest(value, field).CheckOptionalObject());
  Shape shape;
  for (const auto& [name, read] : kRules) {
    Json rule = value.Remove(name);
    if (rule.is_null()) continue;
    Merge(read(body, rule, fmt::format("{}.{}", field, name)), shape, body);
  }
  // A misspelt rule must not leave the answer free.
  if (!shape) {
    body.Fail(InvalidField(
        field, "needs json, json_object, regex, choice or grammar"));
  }
  return shape;
}

Shape ReadResponseFormat(BodyFields& body, Json& value,
                         const std::string& field) {
  const JsonReader format = JsonReader::OfRequest(value, field);
  body.Fail(format.CheckOptionalObject());
  body.Fail(format["json_schema"].CheckOptionalObject());
  const std::string type = body.Get<std::string>(format["type"]).value_or("");
  if (type == "text" || IsNeutral(value, "{}")) return std::nullopt;
  Shape shape;
  if (type == "json_object") {
    shape = AnyObjectShape(field);
  } else if (type != "json_schema") {
    body.Fail(format["type"].Error(
        R"(must be "text", "json_object" or "json_schema")"));
  }
  Json nested = value.Remove("json_schema").Remove("schema");
  if (!nested.is_null()) {
    shape = SchemaShape(body, std::move(nested), field + ".json_schema.schema");
  }
  // llama.cpp takes a schema here with either type, and {} for none.
  if (Json flat = value.Remove("schema"); !IsNeutral(flat, "{}")) {
    if (type == "json_object") shape.reset();
    Merge(SchemaShape(body, std::move(flat), field + ".schema"), shape, body);
  }
  if (!shape) {
    body.Fail(InvalidField(field + ".json_schema.schema",
                           "is required: a JSON Schema"));
  }
  return shape;
}

constexpr auto kSources = std::to_array<Source>({
    {"response_format", ReadResponseFormat},
    {"structured_outputs", ReadStructuredOutputs},
    {"json_schema", ReadSchema},
    {"regex", ReadRegex},
    {"guided_json", ReadSchema},
    {"guided_regex", ReadRegex},
    {"guided_choice", ReadChoice},
    {"guided_grammar", ReadLark},
});

}  // namespace

OutputShape SchemaShape(BodyFields& body, Json schema, std::string field) {
  if (const std::string* const text = schema.string()) {
    schema = body.ParseText(*text, field);
  }
  if (schema.object() == nullptr && schema.boolean() == nullptr) {
    body.Fail(JsonReader::OfRequest(schema, field).WrongType("a JSON Schema"));
  }
  return {OutputShape::JsonSchema{std::move(schema)}, std::move(field)};
}

OutputShape AnyObjectShape(std::string field) {
  return {OutputShape::JsonSchema{Json::Object{{"type", "object"}}},
          std::move(field)};
}

void DropDefaultShape(BodyFields& body) {
  for (const Source& source : kSources) {
    if (body.IsDefault(source.name)) body.Take(source.name);
  }
}

std::shared_ptr<const OutputShape> TakeShape(BodyFields& body,
                                             std::optional<OutputShape> shape) {
  // Even {"type": "text"} is the body's own wish.
  bool body_has_one = shape.has_value();
  Shape fallback;
  for (const auto& [name, read] : kSources) {
    Json value = body.Take(name);
    if (value.is_null()) continue;
    const bool is_default = body.IsDefault(name);
    body_has_one |= !is_default;
    Merge(read(body, value, std::string(name)), is_default ? fallback : shape,
          body);
  }
  Shape& chosen = body_has_one ? shape : fallback;
  if (!chosen) return nullptr;
  return std::make_shared<const OutputShape>(*std::move(chosen));
}

}  // namespace quire::scheduler::dialect
