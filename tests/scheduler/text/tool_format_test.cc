#include "scheduler/text/output/tool_format.h"

#include <string>

#include "common/error_details.h"
#include "gmock/gmock.h"
#include "scheduler/text/output/tool_set.h"
#include "tests/scheduler/text/output_samples.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

TEST(ToolFormatTest, IsDetectedInWhatItsModelWrites) {
  for (const OutputSample& sample : OutputSamples()) {
    if (sample.meaning.tool_calls.empty()) continue;
    EXPECT_EQ(DetectToolFormat(sample.text), FindToolFormat(sample.format))
        << sample.text;
  }
  EXPECT_EQ(DetectToolFormat("{{ messages }}"), nullptr);
}

TEST(ToolFormatTest, MakesIdsThatTheTemplateTakes) {
  const ToolFormat& mistral = *FindToolFormat("mistral");
  EXPECT_THAT(MakeCallId(mistral, ~uint64_t{0}),
              testing::MatchesRegex("[0-9A-Za-z]{9}"));
  EXPECT_NE(MakeCallId(mistral, 1), MakeCallId(mistral, uint64_t{1} << 50));
  EXPECT_TRUE(IsCallId(mistral, "aB3dE6gH9"));
  EXPECT_FALSE(IsCallId(mistral, "call_1234"));
  EXPECT_EQ(MakeCallId(HermesFormat(), 255), "call_00000000000000ff");
}

TEST(OutputFormatTest, FallsBackOnThinkTags) {
  const OutputFormat format = ChatFormat(
      *FindToolFormat("mistral"), [](std::string_view) { return false; });
  EXPECT_EQ(format.reasoning.open, "<think>");
  EXPECT_FALSE(format.may_reason());
}

TEST(OutputFormatTest, StartsWhereThePromptLeavesOff) {
  using enum OutputStart;
  const OutputFormat gemma = FormatNamed("gemma4");
  EXPECT_EQ(StartAfter(gemma, "<|turn>model\n"), kFresh);
  EXPECT_EQ(StartAfter(gemma, "<|channel>thought\n"), kInReasoning);
  EXPECT_EQ(StartAfter(gemma, "<|channel>thought\n<channel|>"), kInAnswer);
  const OutputFormat harmony = FormatNamed("harmony");
  const std::string turn =
      "<|channel|>analysis<|message|>a<|end|><|start|>assistant";
  EXPECT_EQ(StartAfter(harmony, turn), kFresh);
  EXPECT_EQ(StartAfter(harmony, turn + "<|channel|>final<|message|>"),
            kInAnswer);
}

TEST(ToolSetTest, RefusesWhatCannotBeCalled) {
  const auto refusal = [](const char* format, const char* tools,
                          const ToolChoice& choice = {}) {
    return FieldOf(ToolSet::Create(*FindToolFormat(format),
                                   Json::Parse(tools, "tools").value(), choice)
                       .status());
  };
  EXPECT_EQ(
      refusal("hermes", R"([{"name": "a"}, {"function": {"name": "a"}}])"),
      "tools[1].function.name");
  EXPECT_EQ(refusal("hermes", R"([{"function": {}}])"),
            "tools[0].function.name");
  EXPECT_EQ(refusal("hermes", R"([{"name": ""}])"), "tools[0].name");
  EXPECT_EQ(refusal("hermes", R"([{"name": "a"}])", {.names = {"a", "b"}}),
            "tool_choice");
  EXPECT_EQ(refusal("hermes", R"([{"name": "a>b"}])"), "");
  EXPECT_EQ(refusal("qwen-xml", R"([{"name": "a>b"}])"), "tools[0].name");
}

TEST(ArgumentTypesTest, FollowsReferencesAndCombinations) {
  const ArgumentTypes types = ArgumentTypes::Of(Json::Parse(R"({
    "$ref": "#/$defs/a~1b",
    "$defs": {
      "loop": {"$ref": "#/$defs/loop"},
      "a/b": {"required": ["extra"], "properties": {
        "both": {"allOf": [{"type": ["string", "null"]}, {"enum": ["a", 1]}]},
        "either": {"oneOf": [{"const": true}, {"type": "array"}]},
        "same": {"$ref": "#/$defs/a~1b/properties/either/oneOf/1"},
        "loop": {"$ref": "#/$defs/loop"},
        "never": false}}}})",
                                                            "schema")
                                                    .value());
  EXPECT_EQ(types.TypesOf("both"), kStringType);
  EXPECT_EQ(types.TypesOf("either"), kTrueType | kArrayType);
  EXPECT_EQ(types.TypesOf("same"), kArrayType);
  EXPECT_EQ(types.TypesOf("loop"), kAnyType);
  EXPECT_EQ(types.TypesOf("never"), 0);
  EXPECT_TRUE(types.declared.at("extra").required);
  EXPECT_EQ(types.others, 0);
}

}  // namespace
}  // namespace quire::scheduler
