#include "scheduler/text/grammar/output_grammar.h"

#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "common/error_details.h"
#include "common/grammar/matcher.h"
#include "scheduler/text/output/tool_set.h"
#include "tests/common/grammar/small_grammars.h"
#include "tests/scheduler/text/output_samples.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

using Document = nlohmann::json;
using Mode = ToolChoice::Mode;

Json JsonOf(std::string_view text) { return Json::Parse(text, "it").value(); }

// Every byte, the end, and then pieces of every format's markup. Those let a
// walk at random open calls, and put markers where they would do harm.
struct Tokens {
  static constexpr TokenId kEnd = 256;

  Tokens() {
    for (int byte = 0; byte < 256; ++byte) texts.emplace_back(1, byte);
    texts.emplace_back();
    std::set<std::string> pieces = {"null",
                                    "None",
                                    "True",
                                    "12",
                                    "\n\n",
                                    "ž",
                                    "\"}",
                                    "\"]",
                                    "</parameter>",
                                    "</function>",
                                    R"({"name": "now", "parameters":)",
                                    R"({"name": ")",
                                    R"(<tool_call>{"name": ")",
                                    "<tool_call>now",
                                    "[TOOL_CALLS]now",
                                    "<tool_call>\n<function="};
    for (const ToolFormat& format : ToolFormats()) {
      for (const auto marker : AllMarkersOf(FormatNamed(format.name)))
        pieces.emplace(marker);
    }
    texts.insert(texts.end(), pieces.begin(), pieces.end());
    vocabulary = grammar::Vocabulary::Create(grammar::TokensOf(texts, {kEnd}),
                                             texts.size())
                     .value();
  }

  static const Tokens& Get() {
    static const Tokens tokens;
    return tokens;
  }

  std::vector<std::string> texts;
  std::optional<grammar::Vocabulary> vocabulary;
};

absl::StatusOr<grammar::Matcher> Compile(OutputFormat& format,
                                         const Json& tools = SampleTools(),
                                         const OutputShape* shape = nullptr) {
  format.shaped = shape != nullptr;
  GrammarBuilder builder;
  QUIRE_RETURN_IF_ERROR(WriteOutputGrammar(format, tools, shape, builder));
  const auto compile = [](const std::string& text) {
    return grammar::Matcher::Compile(*Tokens::Get().vocabulary, text);
  };
  WorkMeter meter;
  QUIRE_ASSIGN_OR_RETURN(
      const std::string text,
      builder.Finish(
          [&](const std::string& text) { return compile(text).status(); },
          meter));
  return compile(text);
}

bool Allows(const grammar::Matcher& start, std::string_view text) {
  grammar::Matcher matcher = start.Clone();
  for (const char byte : text) {
    if (!matcher.Consume(static_cast<unsigned char>(byte)).ok()) return false;
  }
  return matcher.IsAccepting();
}

// Returns nothing if the walk goes on for too long.
std::optional<std::string> Walk(grammar::Matcher matcher,
                                std::mt19937& random) {
  const Tokens& tokens = Tokens::Get();
  std::vector<uint32_t> mask(tokens.vocabulary->mask_words());
  std::string text;
  for (int step = 0; step < 600; ++step) {
    if (const absl::Status status = matcher.FillMask(mask); !status.ok()) {
      ADD_FAILURE() << status << " after " << text;
      break;
    }
    TokenId chosen = 0;
    uint32_t total = 0;
    for (TokenId token = 0; token < std::ssize(tokens.texts); ++token) {
      if ((mask[token / 32] >> token % 32 & 1) == 0) continue;
      const bool is_punctuation =
          token < 128 &&
          std::string_view("\n\"<{}[]").find(token) != std::string_view::npos;
      const uint32_t weight = token >= Tokens::kEnd || is_punctuation ? 30 : 1;
      total += weight;
      if (random() % total < weight) chosen = token;
    }
    if (chosen == Tokens::kEnd) return text;
    EXPECT_OK(matcher.Consume(chosen));
    text += tokens.texts[chosen];
  }
  return std::nullopt;
}

ParsedOutput Parse(const OutputFormat& format, std::string_view text) {
  OutputParser parser(format);
  ParsedOutput parsed;
  parser.Add(text, parsed);
  EXPECT_FALSE(parser.in_call());
  parser.Finish(parsed);
  return parsed;
}

// SampleTools' schemas, restated.
bool Fits(const std::string& key, const Document& value) {
  if (key == "city") return value.is_string();
  if (key == "days")
    return value.is_number_integer() && value >= 1 && value <= 9;
  if (key == "exact") return value.is_boolean();
  if (key == "note") return value.is_string() || value.is_null();
  if (key == "unit") return value == "C" || value == "F";
  return key == "hours" && value.is_array() &&
         std::all_of(value.begin(), value.end(), [](const Document& hour) {
           return hour.size() == 1 && hour.at("at").is_string();
         });
}

void ExpectValid(const ToolCallPiece& call) {
  const Document arguments = Document::parse(call.arguments, nullptr, false);
  ASSERT_TRUE(arguments.is_object()) << call.arguments;
  if (call.name == "f") return;
  if (call.name == "now") {
    EXPECT_TRUE(arguments.empty());
    return;
  }
  EXPECT_EQ(call.name, "get.weather-2");
  EXPECT_TRUE(arguments.contains("city"));
  for (const auto& [key, value] : arguments.items())
    EXPECT_TRUE(Fits(key, value)) << key;
}

TEST(OutputGrammarTest, AllowsWhatModelsWrite) {
  for (const OutputSample& sample : OutputSamples()) {
    OutputFormat format = FormatNamed(sample.format);
    format.start = sample.start;
    EXPECT_TRUE(Allows(Compile(format).value(), sample.text)) << sample.text;
  }
}

TEST(OutputGrammarTest, AllowsOnlyWhatParsesIntoValidCalls) {
  const OutputShape regex = {OutputShape::Regex{"(?s)[\n <].{3}"}, "regex"};
  const OutputShape object = {
      OutputShape::JsonSchema{JsonOf(R"({"type": "object"})")}, "json"};
  struct Case {
    ToolChoice choice;
    const OutputShape* shape = nullptr;
    OutputStart start = OutputStart::kFresh;
  };
  const std::vector<Case> cases = {
      {},
      {.choice = {.parallel = false}, .start = OutputStart::kInReasoning},
      {.choice = {Mode::kRequired}},
      {.choice = {Mode::kRequired, {"get.weather-2"}, false}},
      {.shape = &regex},
      {.shape = &regex, .start = OutputStart::kInReasoning},
      {.shape = &object}};
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (const ToolFormat& syntax : ToolFormats()) {
    size_t num_calls = 0;
    for (const auto& [choice, shape, start] : cases) {
      OutputFormat format = FormatNamed(syntax.name, SampleTools(), choice);
      format.start = start;
      const grammar::Matcher matcher =
          Compile(format, SampleTools(), shape).value();
      for (int i = 0; i < 12; ++i) {
        const std::optional<std::string> text = Walk(matcher.Clone(), random);
        if (!text) continue;
        SCOPED_TRACE(fmt::format("{}: {}", syntax.name, *text));
        const ParsedOutput parsed = Parse(format, *text);
        const size_t count = parsed.tool_calls.size();
        num_calls += count;
        for (const ToolCallPiece& call : parsed.tool_calls) {
          ExpectValid(call);
          EXPECT_TRUE(choice.names.empty() || call.name == choice.names[0]);
        }
        EXPECT_TRUE(choice.parallel || count <= 1);
        if (choice.mode == Mode::kRequired || (shape != nullptr && count > 0)) {
          EXPECT_GT(count, 0);
          EXPECT_EQ(parsed.content, "");
        } else if (shape == &regex) {
          EXPECT_EQ(std::ranges::count_if(
                        parsed.content,
                        [](char byte) { return (byte & 0xC0) != 0x80; }),
                    4);
          EXPECT_EQ(parsed.content.find_first_of("\n <"), 0);
        } else if (shape == &object) {
          EXPECT_TRUE(
              Document::parse(parsed.content, nullptr, false).is_object());
        } else if (!syntax.open.empty()) {
          EXPECT_EQ(parsed.content.find(syntax.open), std::string::npos);
        }
      }
    }
    EXPECT_GT(num_calls, 15) << syntax.name;
  }
}

TEST(OutputGrammarTest, LetsOnlyAReasoningModelReasonBeforeAShape) {
  const OutputShape shape = {OutputShape::Choice{{"yes"}}, "choice"};
  OutputFormat format = FormatNamed("hermes", Json());
  const auto allows = [&](std::string_view text) {
    return Allows(Compile(format, Json(), &shape).value(), text);
  };
  const std::string reasoned = "\n<think>no</think>\n\nyes";
  EXPECT_TRUE(allows(reasoned));
  EXPECT_TRUE(allows("yes"));
  EXPECT_FALSE(allows("<think>yes"));
  format.start = OutputStart::kInAnswer;
  EXPECT_FALSE(allows(reasoned));
  format = ChatFormat(HermesFormat(), [](std::string_view) { return false; });
  EXPECT_FALSE(allows(reasoned));
  format = {};
  EXPECT_TRUE(allows("yes"));
  EXPECT_FALSE(allows(reasoned));
}

TEST(OutputGrammarTest, LetsABudgetCloseReasoningAnywhere) {
  for (const char* name : {"hermes", "harmony"}) {
    OutputFormat format = FormatNamed(name);
    format.start = OutputStart::kInReasoning;
    format.budgeted = true;
    const grammar::Matcher matcher = Compile(format).value();
    const std::string closed =
        R"(<tool_call>{"name": "no)" + ClosingOfReasoning(format);
    const std::string next = "<|start|>assistant<|channel|>";
    EXPECT_TRUE(Allows(matcher, closed + next + "final<|message|>"));
    EXPECT_EQ(Allows(matcher, closed + next + "analysis<|message|>"),
              !format.syntax->headers);
  }
}

TEST(OutputGrammarTest, TellsABareCallFromAJsonAnswer) {
  const OutputShape shape = {
      OutputShape::JsonSchema{JsonOf(R"({"type": "object"})")}, "json"};
  for (const OutputShape* given :
       std::vector<const OutputShape*>{nullptr, &shape}) {
    OutputFormat format = FormatNamed("llama3");
    const grammar::Matcher matcher =
        Compile(format, SampleTools(), given).value();
    for (const char* text :
         {R"({"a": 1})", "{\n  \"name\": \"now\",\n  \"age\": 3\n}",
          R"({"name": "Ann", "parameters": 1})",
          R"({"name": "now", "parameters": {}})"}) {
      EXPECT_TRUE(Allows(matcher, text)) << text;
    }
    EXPECT_FALSE(Allows(matcher, R"({"name": "now", "parameters": {"a": 1}})"));
  }
}

TEST(OutputGrammarTest, EnforcesTheSchemaOfABareValue) {
  const Json tools = JsonOf(R"([{"name": "f", "strict": true, "parameters": {
      "properties": {
        "a": {"type": "string", "minLength": 2, "maxLength": 2000},
        "b": {"type": ["string", "integer"], "minimum": 5, "maxLength": 9000},
        "c>": {}},
      "additionalProperties": {"type": "boolean"}}}])");
  OutputFormat format = FormatNamed("qwen-xml", tools);
  const grammar::Matcher matcher = Compile(format, tools).value();
  const auto allows = [&](const std::string& argument) {
    return Allows(matcher, "<tool_call><function=f><parameter=" + argument +
                               "</parameter></function></tool_call>");
  };
  for (const char* argument :
       {"a>xy", "a>\nx\n\n", "b>\n7\n", "b>3 m", "z>true"})
    EXPECT_TRUE(allows(argument)) << argument;
  for (const char* argument : {"a>\nx\n", "a>x</parameter>y", "b>\n3\n", "c>>1",
                               "z>1", "a>xy</parameter><parameter=a>xy"})
    EXPECT_FALSE(allows(argument)) << argument;
}

TEST(OutputGrammarTest, HoldsACallInReasoningOnceItHasAName) {
  for (const auto& [name, text] :
       {std::pair{"glm", "<tool_call>a <tool_call>now<arg_key>b</think>"},
        {"glm", "<tool_call>now</think>"},
        {"mistral", "[TOOL_CALLS][TOOL_CALLS]now[ARGS]{1}[/THINK]"}}) {
    OutputFormat format = FormatNamed(name);
    format.start = OutputStart::kInReasoning;
    EXPECT_FALSE(Allows(Compile(format).value(), text)) << text;
  }
}

TEST(OutputGrammarTest, AllowsABareKeywordOnlyWhereTheSchemaDoes) {
  const auto arguments = [](std::string_view tool, const std::string& value) {
    const Json tools = JsonOf(fmt::format(R"([{{"name": "f", {}}}])", tool));
    OutputFormat format = FormatNamed("glm", tools);
    const std::string text = "<tool_call>f<arg_key>a</arg_key><arg_value>" +
                             value + "</arg_value></tool_call>";
    return Allows(Compile(format, tools).value(), text)
               ? Parse(format, text).tool_calls.at(0).arguments
               : "forbidden";
  };
  constexpr std::string_view kNotNull = R"("strict": true, "parameters":
      {"properties": {"a": {"not": {"type": "null"}}}})";
  EXPECT_EQ(arguments(kNotNull, "None"), "forbidden");
  EXPECT_EQ(arguments(kNotNull, "True"), R"({"a": true})");
  EXPECT_EQ(arguments(R"("parameters": {"properties":
      {"a": {"type": "integer", "nullable": true}}})",
                      "null"),
            R"({"a": null})");
}

TEST(OutputGrammarTest, FollowsAsManyToolsAndArgumentsAsARequestMayHave) {
  Json::Object properties;
  for (int i = 0; i < 2100; ++i)
    properties.emplace_back(fmt::format("a{}", i),
                            JsonOf(R"({"type": "string"})"));
  Json tools = SampleTools();
  tools.array()->front() = Json::Object{
      {"name", "f"}, {"parameters", Json::Object{{"properties", properties}}}};
  while (tools.array()->size() < 1024) {
    tools.array()->push_back(
        Json::Object{{"name", fmt::format("t{}", tools.array()->size())}});
  }
  for (const auto& [name, text] :
       {std::pair{"glm",
                  "<think><tool_call>f<arg_key>a1</arg_key><arg_value>"
                  "</arg_value></tool_call>"},
        {"llama3", R"({"name": "now", "parameters": {}})"},
        {"hermes",
         R"(<tool_call>[{"name": "now", "arguments": {}}]</tool_call>)"}}) {
    OutputFormat format = FormatNamed(name, tools);
    EXPECT_TRUE(Allows(Compile(format, tools).value(), text)) << name;
  }
}

TEST(OutputGrammarTest, RefusesAStrictToolWithLimitsBesideItsReference) {
  const Json tools = JsonOf(R"([{"name": "f", "strict": true, "parameters": {
      "$ref": "#/$defs/a", "$defs": {"a": {"properties": {"b": {}}}},
      "required": ["b"]}}])");
  OutputFormat format = FormatNamed("glm", tools);
  EXPECT_TRUE(FailsWith(Compile(format, tools).status(), "at its root"));
}

TEST(OutputGrammarTest, RefusesOnlyAStrictToolThatItCannotEnforce) {
  for (const bool strict : {false, true}) {
    const Json tools =
        JsonOf(fmt::format(R"([{{"function": {{"name": "f", "strict": {},
        "parameters": {{"minProperties": 1}}}}}}])",
                           strict));
    OutputFormat format = FormatNamed("glm", tools);
    const absl::Status status = Compile(format, tools).status();
    EXPECT_EQ(FieldOf(status), strict ? "tools[0].function.parameters" : "");
    EXPECT_EQ(status.ok(), !strict);
    EXPECT_EQ(MessageOf(status).find("minProperties") != std::string::npos,
              strict);
  }
}

}  // namespace
}  // namespace quire::scheduler
