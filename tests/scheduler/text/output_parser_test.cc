#include "scheduler/text/output/output_parser.h"

#include <ostream>
#include <string>
#include <vector>

#include "common/utf8.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {

void PrintTo(const ParsedOutput& output, std::ostream* out) {
  *out << "reasoning [" << output.reasoning << "] content [" << output.content
       << "]";
  for (const ToolCallPiece& call : output.tool_calls) {
    *out << " call " << call.index << " " << call.name << " [" << call.arguments
         << "]";
  }
}

namespace {

constexpr OutputFormat kThinking{.reasoning = true};
constexpr OutputFormat kOpened{.reasoning = true, .starts_in_reasoning = true};
constexpr OutputFormat kHermes{ToolCallStyle::kHermes, true};
constexpr OutputFormat kLlama{ToolCallStyle::kLlama3Json, true};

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
  Expect(kHermes,
         R"(<think><tool_call>{"name": "f"}</think><tool_call>{"name": "g"})",
         {R"(<tool_call>{"name": "f"})", "", {{0, "g", "{}"}}});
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
  for (
      const char* object :
      {R"({"arguments": {"a": 1}, "name": "\u00e9"})",
       R"({ "name" : "é" , "arguments" : "{\"a\": 1}" })",
       R"({"type": "function", "name": "é", "parameters": {"a": 1}, "id": "1"})"}) {
    Expect(kHermes, std::string("<tool_call>") + object + "</tool_call>",
           {.tool_calls = {{0, "é", R"({"a": 1})"}}});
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

TEST(OutputParserTest, GivesBackWhatIsNoCall) {
  for (const char* inside :
       {"", "oops", "{}", "{'name': 'f'}", R"({"name": 1})", R"({"name": ""})",
        R"({"name": "\q"})", R"({"arguments": {"a": 1}})",
        R"({"name": "f", "x": 1})", R"({"name": "f", "arguments": [1]})"}) {
    ExpectContent(kHermes,
                  std::string("a \n<tool_call> ") + inside + "</tool_call> b");
  }
  Expect(kHermes, R"(<tool_call><tool_call>{"name": "f"})",
         {"", "<tool_call>", {{0, "f", "{}"}}});
}

TEST(OutputParserTest, KeepsTheTextOfACallThatGoesWrongLater) {
  const std::string start = R"(<tool_call>{"name": "f", "arguments": {"a": 1)";
  Expect(kHermes, start + "</tool_call>b", {"", "b", {{0, "f", R"({"a": 1)"}}});
  Expect(kHermes, start + "}\n</tool_call>",
         {"", "", {{0, "f", R"({"a": 1})"}}});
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
