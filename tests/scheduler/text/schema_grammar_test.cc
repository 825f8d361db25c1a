#include "tests/scheduler/text/grammar_fixture.h"

namespace quire::scheduler {
namespace {

class SchemaGrammarTest : public GrammarFixture {
 protected:
  static GrammarBuilder Schema(std::string_view schema) {
    return Shaped(OutputShape::JsonSchema{Parsed(schema)});
  }
};

TEST_F(SchemaGrammarTest, WhiteSpaceIsNaturalAndBounded) {
  Expect(
      Schema(R"({"type": "object"})"),
      {"{}", R"({"a":[1,{}]})", R"({ "a": [1, -2.5e3] })",
       "{\n  \"a\": [\n\t\tnull\r\n  ]\n}", R"({"a":"\/\u00e9\ud83d\ude00"})"},
      {" {}", "{} ", "[]", R"({"a":  1})", "{\"a\":1\n\n}", R"({"a":1,})",
       R"({"a":"\ud83d"})", "{\"a\":\"\xFF\"}", R"({"a":1e999})",
       "{\"a\":\n" + std::string(65, ' ') + "1}"});
}

TEST_F(SchemaGrammarTest, AListedPropertyHasOnePlaceAndOneSpelling) {
  Expect(
      Schema(R"({"properties": {"a": {"type": "integer"}, "b": {}, "c": false},
                    "required": ["b"], "type": "object"})"),
      {R"({"a":1,"b":2})", R"({"b":2,"d":3})"},
      {R"({"a":1})", R"({"b":2,"a":1})", R"({"b":2,"b":2})", R"({"b":2,"c":3})",
       R"({"b":2,"\u0061":"x"})"});
}

TEST_F(SchemaGrammarTest, BoundsHoldAfterRoundingToADouble) {
  Expect(Schema(R"({"exclusiveMinimum": 0, "exclusiveMaximum": 0.4})"),
         {"0.39", "0.0001", "0.10"},
         {"0", "0.0", "-0", "0.4", "0.40", "0.39999999999999999999", "1"});
  Expect(Schema(R"({"minimum": -2.25, "maximum": 1e308})"),
         {"-2.25", "-2", "1e-5", "-0.5", "123456"}, {"-2.251", "-3", "-1e1"});
  Expect(Schema(R"({"type": "integer", "minimum": 1, "exclusiveMinimum": true,
                    "maximum": 18446744073709551615})"),
         {"2", "18446744073709551615"}, {"1", "2.5", "18446744073709551616"});
  Expect(Schema(R"({"items": {"multipleOf": 0.1, "exclusiveMinimum": 0,
                              "maximum": 0.45}})"),
         {"[]", "[0.1, 0.4]", "[null]"}, {"[0]", "[0.15]", "[0.5]"});
}

TEST_F(SchemaGrammarTest, AStringMatchesInBothDialectsOfRegex) {
  Expect(Schema(R"({"pattern": "^\\d\\W.$"})"), {R"("1\"é")", R"("1\n\\")"},
         {R"("٣ a")", R"("1éa")", R"("1 \r")", R"("1 a\n")"});
  Expect(Schema(R"({"pattern": "b|^c", "maxLength": 2})"),
         {R"("😀b")", R"("ca")"}, {R"("ac")", R"("abb")"});
  // The pattern of pydantic's Decimal.
  Expect(Schema(R"({"pattern": "^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"})"),
         {R"("-1.5")", R"(".5")"}, {R"("")", R"("-.")"});
}

TEST_F(SchemaGrammarTest, ANegationBesideALongLimitDoesNotExhaustTheLexer) {
  for (const char* rule : {R"("pattern": "^(?!.*\\.\\.).+$")",
                           R"("not": {"pattern": "\\.\\."})"}) {
    Expect(Schema(fmt::format(R"({{"type": "string", "maxLength": 50000, {}}})",
                              rule)),
           {R"("a.b.")"}, {R"("a..")"});
  }
}

TEST_F(SchemaGrammarTest, KnownFormatsAreEnforcedAndOthersIgnored) {
  const auto format = [](std::string_view name) {
    return Schema(fmt::format(R"({{"format": "{}"}})", name));
  };
  Expect(format("date"), {R"("2000-02-29")", R"("0001-12-31")"},
         {R"("2023-02-29")", R"("1900-02-29")", R"("0000-01-01")",
          R"("2024-04-31")"});
  Expect(format("date-time"), {R"("2024-01-02T23:59:59.5+01:00")"},
         {R"("2024-01-02T23:59:59")", R"("2024-01-02T10:00:60Z")"});
  Expect(format("duration"), {R"("P1DT2H")"}, {R"("P")", R"("P1DT")"});
  Expect(format("hostname"), {R"("a-b.example")"}, {R"("-a")", R"("a..b")"});
  Expect(format("email"), {R"("a@internationalbusinessmachines.com")"},
         {R"("a@b")"});
  Expect(format("uri"), {R"("file:///a")", R"("urn:a:b")"},
         {R"("a b:c")", R"("/a")"});
  Expect(format("relative-json-pointer"), {R"("10/a")"}, {R"("01")"});
  Expect(format("binary"), {R"("\u0000 a")"}, {});
}

TEST_F(SchemaGrammarTest, OneOfAllowsNothingThatMatchesTwice) {
  Expect(Schema(R"({"oneOf": [{"type": "integer"}, {"minimum": 2}]})"),
         {"1", "2.5", "null"}, {"2", "2.0", "1.5"});
  Expect(Schema(R"({"properties": {"a": {}, "b": {}}, "type": "object",
                    "oneOf": [{"required": ["a"]}, {"required": ["b"]}]})"),
         {R"({"a":1})", R"({"b":1})"}, {"{}", R"({"a":1,"b":1})"});
  // Draft 4 has no `const`, so to its validators these two are the same.
  ExpectRefusal(Schema(R"({"$schema": "http://json-schema.org/draft-04/schema#",
                           "oneOf": [{"const": 1}, {"const": 2}]})"),
                "allows no value");
}

TEST_F(SchemaGrammarTest, Conditions) {
  Expect(Schema(R"({"properties": {"a": {"enum": [1, 2]}, "b": {}, "c": {}},
                    "if": {"properties": {"a": {"const": 1}}},
                    "then": {"required": ["b"]}, "dependentRequired": {"b": ["c"]}})"),
         {R"({"a":2})", R"({"a":1,"b":0,"c":0})"},
         {R"({"a":1})", R"({"a":2,"b":0})"});
  Expect(Schema(R"({"not": {"enum": ["a", 1, true]}})"),
         {R"("b")", "0", "false"},
         {R"("a")", R"("\u0061")", "1", "1.0", "true"});
}

TEST_F(SchemaGrammarTest, Counts) {
  Expect(
      Schema(
          R"({"prefixItems": [{"type": "null"}], "items": {"type": "integer"},
                    "minItems": 2, "maxItems": 3})"),
      {"[null,1]", "[null,1,2]"}, {"[null]", "[1,1]", "[null,1,2,3]"});
  Expect(
      Schema(R"({"items": {"enum": [1, 1.0, "a", [1]]}, "uniqueItems": true})"),
      {"[]", R"([[1],"a",1])"}, {"[1,1]", "[1,1.0]", "[1,]"});
  Expect(Schema(R"({"properties": {"a": {}, "b": {}, "c": {}},
                    "minProperties": 2, "maxProperties": 2})"),
         {R"({"a":0,"c":0})", R"({"b":0,"d":0})"},
         {R"({"a":0})", R"({"a":0,"b":0,"c":0})", R"({"d":0,"d":0})"});
}

TEST_F(SchemaGrammarTest, ReferencesFollowPointersAnchorsAndIds) {
  Expect(Schema(R"({"$id": "https://a.example/root", "prefixItems": [
      {"$ref": "#/$defs/a~1%20b"}, {"$ref": "#two"}, {"$ref": "inner"},
      {"$ref": "#", "maxItems": 1}], "$defs": {
      "a/ b": {"const": 1}, "b": {"$anchor": "two", "const": 2},
      "c": {"$id": "inner", "$ref": "#/$defs/b", "$defs": {"b": {"const": 3}}}}})"),
         {"[1,2,3,[1]]"}, {"[2]", "[1,2,2]", "[1,2,3,[1,2]]"});
}

TEST_F(SchemaGrammarTest, APropertyWithNoValueCannotBeStarted) {
  ASSERT_OK_AND_ASSIGN(
      grammar::Matcher matcher,
      Compile(Schema(
          R"({"type": "object", "additionalProperties": false, "properties": {
        "a": {"type": "string", "pattern": "^(ab)+$", "minLength": 3, "maxLength": 3},
        "b": {"type": "array", "items": {"$ref": "#/properties/b"}, "minItems": 1}}})")));
  ASSERT_OK(matcher.Consume('{'));
  EXPECT_FALSE(matcher.Consume('"').ok());
}

TEST_F(SchemaGrammarTest, LlguidancesOptionsAreOnlyAnAnnotation) {
  Expect(Schema(R"({"type": "array", "x-guidance": {"item_separator": ";"}})"),
         {"[1,2]"}, {"[1;2]"});
}

TEST_F(SchemaGrammarTest, ARefusalNamesTheKeywordAndItsPlace) {
  for (
      const auto& [schema, words] :
      std::vector<std::pair<std::string, std::string>>{
          {R"({"properties": {"a": {"uniqueItems": true}}})",
           "`uniqueItems` at #/properties/a,"},
          {R"({"contains": {}})", "`contains` at #,"},
          {R"({"unevaluatedProperties": false})", "`unevaluatedProperties`"},
          {R"({"minProperties": 2})", "`minProperties`"},
          {R"({"pattern": "(a)\\1"})",
           "`pattern` at #, which cannot be enforced: it has the escape `\\1`"},
          {R"({"type": "integer", "not": {"multipleOf": 2}})", "`not`"},
          {R"({"type": "string", "oneOf": [{"format": "date"}, {"format": "uri"}]})",
           "`oneOf`"},
          {R"({"$ref": "https://a.example/schema"})", "nothing is fetched"},
          {R"({"$ref": "#"})", "`$ref` that loops"},
          {R"({"type": "text"})", "`type` at #, which is malformed"},
          {R"({"items": 3})", "is not a schema at #/items"},
          {R"({"type": "string", "enum": [1]})", "allows no value"},
          {"false", "allows no value"}}) {
    ExpectRefusal(Schema(schema), words);
  }
}

TEST_F(SchemaGrammarTest, WhatWouldExplodeIsRefused) {
  Json choices = Json::Array{};
  Json doubling = Json::Object{{"0", Json::Object{{"minimum", 0}}}};
  Json wide;
  for (int i = 1; i <= 40; ++i) {
    choices.array()->push_back(Parsed(fmt::format(
        R"({{"anyOf": [{{"required": ["a{0}"]}}, {{"required": ["b{0}"]}}]}})",
        i)));
    const Json inner = Json::Object{{"$ref", fmt::format("#/$defs/{}", i - 1)}};
    doubling.Set(std::to_string(i),
                 Json::Object{{"allOf", Json::Array{inner, inner}}});
  }
  for (int i = 0; i < 700; ++i) wide.Set(std::to_string(i), true);
  ExpectRefusal(Schema(R"({"allOf": )" + choices.Dump() + "}"), "too ");
  ExpectRefusal(
      Schema(R"({"$ref": "#/$defs/25", "$defs": )" + doubling.Dump() + "}"),
      "too large or complex");
  ExpectRefusal(Schema(R"({"properties": )" + wide.Dump() + "}"),
                "optional properties");
}

// Unmetered, this takes terabytes of copying.
TEST_F(SchemaGrammarTest, ASearchOfALongConstantStopsWithItsEffort) {
  std::string pattern = "b";
  for (int i = 0; i < 200'000; ++i) pattern += "|b";
  ExpectRefusal(
      Shaped(OutputShape::JsonSchema{Json::Object{
          {"const", std::string(1'000'000, 'a')}, {"pattern", pattern}}}),
      "too large or complex");
}

// Each pair of counts of optional properties repeats the long name.
TEST_F(SchemaGrammarTest, CountedListsOfLongNamesAreMetered) {
  Json::Object properties;
  Json::Array required;
  for (int i = 0; i < 512; ++i) {
    const std::string name =
        i == 0 ? std::string(900'000, 'a') : std::to_string(i);
    properties.emplace_back(name, true);
    if (i < 128) required.emplace_back(name);
  }
  ExpectRefusal(
      Shaped(OutputShape::JsonSchema{Json::Object{{"properties", properties},
                                                  {"required", required},
                                                  {"maxProperties", 500}}}),
      "too large or complex");
}

}  // namespace
}  // namespace quire::scheduler
