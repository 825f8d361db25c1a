#include "scheduler/text/output/output_parser.h"

#include <set>
#include <string>
#include <vector>

#include "common/utf8.h"
#include "gmock/gmock.h"
#include "tests/scheduler/text/output_samples.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {

namespace {

OutputFormat StartingAt(OutputStart start, OutputFormat format) {
  format.start = start;
  return format;
}

OutputFormat Shaped(OutputFormat format) {
  format.shaped = true;
  return format;
}

const OutputFormat kThinking = FormatNamed("hermes", Json());
const OutputFormat kOpened = StartingAt(OutputStart::kInReasoning, kThinking);
const OutputFormat kHermes = FormatNamed("hermes");
const OutputFormat kLlama = FormatNamed("llama3");

// Joins the stream as a client would, checking each part on the way.
ParsedOutput Stream(const OutputFormat& format,
                    const std::vector<std::string_view>& pieces) {
  OutputParser parser(format);
  ParsedOutput joined;
  for (size_t i = 0; i <= pieces.size(); ++i) {
    ParsedOutput part;
    i < pieces.size() ? parser.Add(pieces[i], part) : parser.Finish(part);
    EXPECT_OK(CheckUtf8(part.reasoning + " " + part.content));
    for (const ToolCallPiece& piece : part.tool_calls) {
      EXPECT_OK(CheckUtf8(piece.arguments));
      EXPECT_EQ(piece.name.empty(),
                piece.index < std::ssize(joined.tool_calls));
    }
    joined.Append(part);
    EXPECT_EQ(parser.num_tool_calls(), std::ssize(joined.tool_calls));
  }
  return joined;
}

// Whole, cut in two at every position, and a character at a time.
void Expect(const OutputFormat& format, std::string_view text,
            const ParsedOutput& expected) {
  SCOPED_TRACE(text);
  std::vector<std::string_view> characters;
  for (size_t cut = 0; cut < text.size(); cut += CharacterSize(text[cut])) {
    ASSERT_EQ(Stream(format, {text.substr(0, cut), text.substr(cut)}), expected)
        << cut;
    characters.push_back(text.substr(cut, CharacterSize(text[cut])));
  }
  EXPECT_EQ(Stream(format, characters), expected);
}

void ExpectContent(const OutputFormat& format, const std::string& text) {
  Expect(format, text, {.content = text});
}

TEST(OutputParserTest, LeavesPlainTextAlone) {
  for (const OutputFormat& format :
       {OutputFormat(), kThinking, kHermes, kLlama}) {
    for (const char* text : {"", " \n", " ž🙂 a < b <<tool \n", "<thin",
                             "a<think>b</think>", "<thinker>"}) {
      ExpectContent(format, text);
    }
  }
  ExpectContent({}, "<think>a</think>");
  ExpectContent(kThinking,
                R"(<tool_call>{"name": "f", "arguments": {}}</tool_call>)");
}

TEST(OutputParserTest, SeparatesReasoning) {
  Expect(kThinking,
         "\n<think>\nIs ž </b> < 2?\n\nYes.\n</think>\n\nIt is. </think>\n",
         {"Is ž </b> < 2?\n\nYes.", "It is. </think>\n"});
  Expect(kThinking, "<think>\n\n</think>\n\nHi", {"", "Hi"});
  Expect(kThinking, "<think>Cut off </thi", {"Cut off </thi"});
  Expect(kOpened, "\nHm.\n</think>Hi", {"Hm.", "Hi"});
  Expect(kOpened, "<think>Hm.</think>Hi", {"Hm.", "Hi"});
  Expect(kOpened, "</think>Hi", {"", "Hi"});
  Expect(kOpened, " and so", {" and so"});
  Expect(
      kHermes,
      R"(<think><tool_call>{"name": "f"}</think><tool_call>{"name": "now", "arguments": {}})",
      {R"(<tool_call>{"name": "f"})", "", {{0, "now", "{}"}}});
}

TEST(OutputParserTest, ReadsHermesCalls) {
  const std::string arguments =
      R"({"a": "ž}\"</tool_call>\\", "b": [{"c": {}}]})";
  const std::string call =
      "<tool_call>\n{\"name\": \"f\", \"arguments\": " + arguments +
      "}\n</tool_call>";
  Expect(kHermes, call + "\n", {.tool_calls = {{0, "f", arguments}}});
  Expect(kHermes, "Wait.\n\n" + call + "\n" + call + "\nDone.",
         {"", "Wait.\nDone.", {{0, "f", arguments}, {1, "f", arguments}}});
  Expect(kHermes, call + "\nDone.", {"", "Done.", {{0, "f", arguments}}});
  const std::string name = "é \"\\\n";
  const Json tools = Json::Array{Json::Object{{"name", name}}};
  for (
      const char* object :
      {R"({ "name" : "é \"\\\n" , "arguments" : {"a": 1} })",
       R"({"type": "function", "name": "é \"\\\n", "parameters": {"a": 1}, "id": "1"})"}) {
    Expect(FormatNamed("hermes", tools),
           std::string("<tool_call>") + object + "</tool_call>",
           {.tool_calls = {{0, name, R"({"a": 1})"}}});
  }
}

TEST(OutputParserTest, ReadsLlamaCalls) {
  const std::string call = R"({"name": "f", "parameters": {"a": "🙂"}})";
  const ToolCallPiece first{0, "f", R"({"a": "🙂"})"};
  const ToolCallPiece second{1, first.name, first.arguments};
  Expect(kLlama, "\n" + call + "\n", {.tool_calls = {first}});
  Expect(kLlama, "<|python_tag|>" + call + "; " + call + ";",
         {.tool_calls = {first, second}});
  Expect(kLlama, call + "\n" + call + " Done.", {"", "Done.", {first, second}});
  Expect(kLlama, call + "; so", {"", "; so", {first}});
  Expect(kLlama, "Wait. <|python_tag|>" + call, {"", "Wait.", {first}});
  ExpectContent(kLlama, "Like this: " + call);
  ExpectContent(kLlama, R"({"name": "Ann"})");
  ExpectContent(kLlama, R"( {"name": "Ann", "age": 3})");
  ExpectContent(kLlama, "<|python_tag|>print(1)");
}

TEST(OutputParserTest, ReadsEveryFormat) {
  std::set<std::string> formats;
  for (const OutputSample& sample : OutputSamples()) {
    Expect(StartingAt(sample.start, FormatNamed(sample.format)), sample.text,
           sample.meaning);
    formats.insert(sample.format);
  }
  EXPECT_EQ(formats.size(), ToolFormats().size());
}

TEST(OutputParserTest, ReadsChannelsWithoutTools) {
  const OutputFormat harmony = FormatNamed("harmony", Json());
  const std::string analysis =
      "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  Expect(harmony, analysis + "<|channel|>final<|message|>Hi", {"Hm.", "Hi"});
  Expect(harmony, analysis + "<|channel|>fin", {"Hm."});
  ExpectContent(harmony, "No header.");
  ExpectContent(StartingAt(OutputStart::kInAnswer, harmony), " and so");
}

TEST(OutputParserTest, LeavesTheTextOfAShapeAlone) {
  const std::string text = R"( {"a": "<think></think> <tool_call>"} )";
  for (const OutputFormat& format : {Shaped(kThinking), Shaped(kHermes)}) {
    ExpectContent(format, "\n" + text);
    Expect(format, "<think>Hm.</think>\n\n" + text, {"Hm.", text});
    Expect(format, "<think></think>\n\n\n", {"", "\n"});
    ExpectContent(StartingAt(OutputStart::kInAnswer, format),
                  "<think>a</think>b");
  }
  Expect(Shaped(FormatNamed("harmony")), "<|channel|>final<|message|> a<|end|>",
         {"", " a<|end|>"});
}

TEST(OutputParserTest, StreamsArgumentsThatAreNotWrittenAsJson) {
  const auto arguments = [](const char* format, const std::string& text) {
    OutputParser parser(FormatNamed(format));
    ParsedOutput out;
    parser.Add(text, out);
    const std::string streamed = out.tool_calls.at(0).arguments;
    parser.Finish(out);
    return std::vector{streamed, out.tool_calls.at(0).arguments};
  };
  using testing::ElementsAre;
  const std::string head = "<tool_call><function=get.weather-2><parameter=";
  EXPECT_THAT(arguments("qwen-xml", head + "city>\nOs\n</p"),
              ElementsAre(R"({"city": "Os)", R"({"city": "Os\n</p)"));
  EXPECT_THAT(arguments("qwen-xml", head + "note>\nnul"),
              ElementsAre(R"({"note": )", R"({"note": "nul)"));
  EXPECT_THAT(arguments("gemma4", "<|tool_call>call:f{a:[<|\"|>b<|"),
              ElementsAre(R"({"a": ["b)", R"({"a": ["b<|)"));
}

TEST(OutputParserTest, SaysWhereItIs) {
  OutputParser parser(kHermes);
  ParsedOutput out;
  const auto after = [&](std::string_view text) {
    parser.Add(text, out);
    return std::string(parser.in_reasoning() ? "reasoning" : "") +
           (parser.in_call() ? "call" : "");
  };
  EXPECT_EQ(after("<think"), "");
  EXPECT_EQ(after(">a</think"), "reasoning");
  EXPECT_EQ(after(">b<tool_call"), "");
  EXPECT_EQ(after(">"), "call");
  EXPECT_EQ(after(R"({"name": "f", "arguments": {)"), "call");
  EXPECT_EQ(after("}}\n</tool_call"), "call");
  EXPECT_EQ(after(">"), "");
}

TEST(OutputParserTest, GivesBackWhatIsNoCall) {
  for (const char* inside :
       {"", "oops", "{}", "{'name': 'f'}", R"({"name": 1})", R"({"name": ""})",
        R"({"name": "\q"})", R"({"arguments": {"a": 1}})",
        R"({"name": "f", "x": 1})", R"({"name": "f", "arguments": [1]})"}) {
    ExpectContent(kHermes,
                  std::string("a \n<tool_call> ") + inside + "</tool_call> b");
  }
  Expect(kHermes, R"(<tool_call><tool_call>{"name": "f", "arguments": {}})",
         {"", "<tool_call>", {{0, "f", "{}"}}});
}

TEST(OutputParserTest, KeepsTheTextOfACallThatGoesWrongLater) {
  const std::string start = R"(<tool_call>{"name": "f", "arguments": {"a": 1)";
  Expect(kHermes, start + "</tool_call>b",
         {"", "</tool_call>b", {{0, "f", R"({"a": 1)"}}});
  Expect(kHermes, start + R"(}, "b": 2})",
         {"", R"(, "b": 2})", {{0, "f", R"({"a": 1})"}}});
  Expect(kHermes, start + "}}</tool",
         {"", "</tool", {{0, "f", R"({"a": 1})"}}});
}

TEST(OutputParserTest, LosesNothingWhereverACallIsCutOff) {
  const std::string arguments = R"({"a": "b"})";
  for (const auto& [format, head] :
       {std::pair(kHermes,
                  std::string(R"(<tool_call>{"name": "f", "arguments": )")),
        std::pair(kLlama, std::string(R"({"name": "f", "parameters": )"))}) {
    for (size_t size = 0; size <= head.size(); ++size)
      ExpectContent(format, head.substr(0, size));
    for (size_t size = 1; size <= arguments.size(); ++size) {
      Expect(format, head + arguments.substr(0, size),
             {.tool_calls = {{0, "f", arguments.substr(0, size)}}});
    }
  }
}

TEST(OutputParserTest, PassesTextOnAsSoonAsItIsCertain) {
  OutputParser parser(kHermes);
  const auto add = [&](std::string_view text) {
    ParsedOutput part;
    parser.Add(text, part);
    return part;
  };
  EXPECT_EQ(add("<think>a <"), (ParsedOutput{"a"}));
  EXPECT_EQ(add("/think>b<tool"), (ParsedOutput{"", "b"}));
  EXPECT_EQ(add(R"(_call>{"name": "f", "arguments": {"a)"),
            (ParsedOutput{.tool_calls = {{0, "f", R"({"a)"}}}));
  EXPECT_EQ(add("b"), (ParsedOutput{.tool_calls = {{0, "", "b"}}}));
}

// Anything quadratic in these would run past the test's time limit.
TEST(OutputParserTest, HoldsBackAMegabyte) {
  for (const std::string start : {"", "<tool_call>", R"(<tool_call>{"name": ")",
                                  R"(<tool_call>{"arguments": {)"}) {
    OutputParser parser(kHermes);
    ParsedOutput out;
    parser.Add(start, out);
    for (int i = 0; i < 1 << 19; ++i) parser.Add("  ", out);
    parser.Finish(out);
    EXPECT_TRUE(out.content == start + std::string(1 << 20, ' '));
  }
}

}  // namespace

}  // namespace quire::scheduler
