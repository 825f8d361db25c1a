#include <set>

#include "tests/scheduler/text/grammar_fixture.h"

namespace quire::scheduler {
namespace {

class GrammarBuilderTest : public GrammarFixture {
 protected:
  static GrammarBuilder Regex(std::string pattern) {
    return Shaped(OutputShape::Regex{std::move(pattern)});
  }
  static GrammarBuilder Lark(std::string grammar) {
    return Shaped(OutputShape::Lark{std::move(grammar)});
  }
  static GrammarBuilder Tool(std::string_view schema,
                             Enforcement enforcement = Enforcement::kBestEffort,
                             std::string_view string_mark = {}) {
    GrammarBuilder builder;
    const auto tool =
        builder.AddParameters(Parsed(schema), "tool", enforcement);
    builder.Define("start", builder.AddArguments(tool, string_mark));
    return builder;
  }
};

TEST_F(GrammarBuilderTest, ChoicesAndRegexesAreOnlyText) {
  const Texts texts = {"", "a", "ab", "\" | /.*/\nstart: <[2]>",
                       "\\\x7F\u2028"};
  Expect(Shaped(OutputShape::Choice{texts}), texts, {"b", " a", "aab"});
  Expect(Regex("a/ \"\n@b<c>|d"), {"a/ \"\n@b<c>", "d"}, {"a", "dd", " d"});
  ExpectRefusal(Shaped(OutputShape::Choice{}), "is empty");
}

TEST_F(GrammarBuilderTest, ARegexMatchesTheWholeText) {
  Expect(Regex(""), {""}, {"a"});
  Expect(Regex(R"(^(?i:ab){2}?\p{Lu}[\x41-\u0043\]-]{,2}$)"),
         {"aBAbÉ", "ababZ]-"}, {"ababé", "abZ", "ababZD", "ababZ\n"});
  Expect(Regex(R"((?=.*\d)(?!0)(?P<name>\w{1,3}))"), {"a0", "1"}, {"ab", "0a"});
  ExpectRefusal(Regex("a^b"), "allows no text");
  for (const char* pattern :
       {"(a", "a)", "[a", "[]", "a**", "\\", "\\b", "(?<=a)", "[b-a]", "a{2,1}",
        "\\u12", "\\p{Han}", "\xFF"}) {
    ExpectRefusal(Regex(pattern), "cannot be enforced: it has");
  }
  ExpectRefusal(Regex(std::string(100'000, '(')), "nested too deeply");
}

TEST_F(GrammarBuilderTest, LarkKeepsItsNamesAndIgnoresToItself) {
  GrammarBuilder builder;
  const OutputShape::Lark lark = {R"lark(
    %llguidance {}
    ?start: q_use0+ // <a> @b
          | "=" %json {"type": "object", "required": ["}"]}
    q_use0: "<" INT /@\// | "(" start ")"
    %import common.INT
    %ignore " ")lark"};
  const std::string shape = builder.AddShape({lark, "shape"});
  builder.Define("start", "\"a\" \":\" " + shape);
  Expect(builder, {"a:< 1 @/(<2@/)", R"(a:={"}": 1})"}, {"a :<1@/", "a:={}"});
}

TEST_F(GrammarBuilderTest, LarkCannotReachOutOrWeakenAnything) {
  for (const auto& [grammar, words] :
       std::vector<std::pair<std::string, std::string>>{
           {"root ::= [a-z]+", "GBNF"},
           {"start: a\na: <[2]>",
            "special token, but may match only text (line 2)"},
           {"start: @grammar0", "another grammar"},
           {"start: a\na[stop=\"b\"]: /.*/", "`stop=`"},
           {"start[max_tokens = 1]: /.*/", "`max_tokens=`"},
           {"start[temperature=2]: /.*/", "`temperature=`"},
           {"%llguidance {\"allow_invalid_utf8\": true}\nstart: /./",
            "%llguidance"},
           {"start: A\nA: ~\"a\"", "negation"},
           {"start: %lark { start: <a> }", "`%lark`"},
           {R"(start: %json {"contains": {}, "x-guidance": {"lenient": true}})",
            "`contains`"},
           {"start: \"a", "never closed"},
           {"start: \"a\" start", "never ends"},
           {"start: missing", "missing"},
           {"start: /(/", "unclosed group"},
           {"", "start"}}) {
    ExpectRefusal(Lark(grammar), words);
  }
}

TEST_F(GrammarBuilderTest, ArgumentsComeInAnyOrderAndAreNotInvented) {
  constexpr std::string_view kSchema = R"({"required": ["b"], "properties": {
      "a": {"properties": {"x": {}, "y": {}}}, "b": {"type": "object"}}})";
  for (const Enforcement how :
       {Enforcement::kExact, Enforcement::kBestEffort}) {
    Expect(Tool(kSchema, how),
           {R"({"b": {"z": 1}, "a": {"y": 1, "x": 2}})", R"({"a":1,"b":{}})"},
           {R"({"a":1})", R"({"b":{},"b":{}})", R"({"b":{},"c":1})",
            R"({"b":{},"a":{"z":1}})", "1"});
  }
  Expect(Tool(R"({"properties": {}})"), {"{}"}, {R"({"a":1})"});
  Expect(
      Tool(
          R"({"properties": {"a": {}, "b": {}}, "additionalProperties": true})"),
      {R"({"c":1,"b":1,"d":1,"a":1})"}, {R"({"a":1,"c":1,"a":1})"});
}

// An object whose `count` properties are all required, and an instance of it.
std::pair<Json, Json> RequiredProperties(std::string_view prefix, int count) {
  Json properties;
  Json::Array names;
  for (int i = 0; i < count; ++i) {
    names.emplace_back(fmt::format("{}{}", prefix, i));
    properties.Set(*names.back().string(), true);
  }
  return {Json::Object{{"properties", properties}, {"required", names}},
          properties};
}

TEST_F(GrammarBuilderTest, AllOf64ThingsCanBeCounted) {
  const auto [schema, instance] = RequiredProperties("a", 64);
  Expect(Tool(schema.Dump(), Enforcement::kExact), {instance.Dump()},
         {RequiredProperties("a", 63).second.Dump()});
}

TEST_F(GrammarBuilderTest, AWideUnionDoesNotFailInTheMiddleOfACall) {
  Json::Array options;
  for (int i = 0; i < 90; ++i)
    options.push_back(RequiredProperties(fmt::format("a{}_", i), 25).first);
  const Json schema = Json::Object{
      {"properties", Json::Object{{"a", Json::Object{{"anyOf", options}}}}}};
  const Json call = Json::Object{{"a", RequiredProperties("a3_", 25).second}};
  Expect(Tool(schema.Dump()), {call.Dump()}, {});
}

TEST_F(GrammarBuilderTest, BestEffortDropsOnlyWhatItMust) {
  constexpr std::string_view kSchema = R"({"properties": {
      "a": {"type": "array", "items": {"type": "string", "pattern": "\\b"}, "uniqueItems": true},
      "b": {"type": "int", "$ref": "elsewhere"},
      "c": {"type": "integer", "nullable": true}}})";
  Expect(Tool(kSchema), {R"({"a":["",""],"b":"x","c":null})"},
         {R"({"a":[1]})", R"({"c":"x"})"});
  ExpectRefusal(Tool(kSchema, Enforcement::kExact), "has `", "tool");
  for (const char* hopeless :
       {"null", "3", "false", R"({"type": "string"})", R"({"$ref": "#"})"}) {
    Expect(Tool(hopeless), {"{}", R"({"a":[1]})"}, {"[]"});
  }
}

TEST_F(GrammarBuilderTest, OnlyTheToolThatLlguidanceRefusesLosesItsSchema) {
  GrammarBuilder builder;
  std::string calls;
  for (const std::string name : {"good", "bad"}) {
    const auto tool = builder.AddParameters(
        Json::Object{{"required", Json::Array{name + "_key"}}}, "tool",
        Enforcement::kBestEffort);
    calls += builder.AddArguments(tool) + " ";
  }
  builder.Define("start", calls);
  WorkMeter meter;
  ASSERT_OK_AND_ASSIGN(const std::string grammar,
                       builder.Finish(
                           [](const std::string& text) {
                             return text.find("bad_key") == std::string::npos
                                        ? absl::OkStatus()
                                        : InvalidArgument("too much");
                           },
                           meter));
  EXPECT_NE(grammar.find("good_key"), std::string::npos);
  // The server's fault is not put down to a schema.
  EXPECT_TRUE(absl::IsUnavailable(
      builder
          .Finish([](const std::string&) { return Unavailable("no"); }, meter)
          .status()));
}

TEST_F(GrammarBuilderTest, MarkedStringsHaveNoEscapes) {
  Expect(
      Tool(
          R"({"properties": {"a": {"maxLength": 50000}, "b c": {"enum": [{"d": "\""}]}}})",
          Enforcement::kExact, "<q>"),
      {"{a:<q>\"\\\n<<q>}", "{<q>b c<q>:{d:<q>\"<q>}}"},
      {"{a:<q><q><q>}", R"({"a":""})", "{a: <q><q>}"});
}

TEST_F(GrammarBuilderTest, OneArgumentsValuesAreDividedIntoStringsAndOthers) {
  const auto argument = [](std::optional<std::string_view> name) {
    GrammarBuilder builder;
    const auto tool = builder.AddParameters(Parsed(R"({
        "$defs": {"a": {"type": ["string", "array"], "pattern": "^\"+$"}},
        "properties": {"a": {"$ref": "#/$defs/a"}, "b": {"type": "integer"}},
        "additionalProperties": {"enum": ["x", null]}})"),
                                            "tool", Enforcement::kExact);
    builder.Define("TEXT", "\"s=\" " + builder.AddStringArgument(tool, name));
    builder.Define("start",
                   "TEXT | \"o=\" " + builder.AddOtherArgument(tool, name));
    return builder;
  };
  Expect(argument("a"), {R"(s="")", R"(o=["x"])"}, {"s=x", R"(o="\"")"});
  Expect(argument("b"), {"o=1"}, {"s=1", "s="});
  Expect(argument(std::nullopt), {"s=x", "o=null"}, {"s=y", "o=1"});
}

TEST_F(GrammarBuilderTest, FingerprintsDifferExactlyWhereBuildersDo) {
  std::set<std::string> seen;
  for (const GrammarBuilder& builder :
       {Regex("{}"), Lark("{}"), Shaped(OutputShape::JsonSchema{Parsed("{}")}),
        Tool("{}"), Tool("{}", Enforcement::kExact),
        Tool("{}", Enforcement::kExact, "'")}) {
    EXPECT_TRUE(seen.insert(builder.Fingerprint()).second);
  }
  EXPECT_TRUE(seen.contains(Tool("{ }").Fingerprint()));
}

}  // namespace
}  // namespace quire::scheduler
