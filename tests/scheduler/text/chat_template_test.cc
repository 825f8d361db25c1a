#include "scheduler/text/chat_template.h"

#include <map>
#include <string>

#include "tests/scheduler/text/template_cases.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire::scheduler {
namespace {

using Files = std::map<std::string, std::string>;

constexpr const char* kConfig = "tokenizer_config.json";
constexpr const char* kHello = R"([{"role": "user", "content": "Hi"}])";
constexpr const char* kCall =
    R"([{"role": "assistant", "content": null, "tool_calls":
    [{"function": {"name": "f", "arguments": "{\"z\":\"é\",\"a\":1}"}}]}])";

ChatInput InputOf(const Json& json) {
  return {.messages = json["messages"],
          .tools = json["tools"],
          .kwargs = json["kwargs"],
          .add_generation_prompt = json["add_generation_prompt"].is_null(),
          .continue_final_message = !json["continue_final_message"].is_null()};
}

// A file named "override" is given as the override.
absl::StatusOr<std::unique_ptr<const ChatTemplate>> Load(const Files& files) {
  const TempFolder folder;
  folder.Write("config.json", "{}");
  for (const auto& [name, bytes] : files) folder.Write(name, bytes);
  QUIRE_ASSIGN_OR_RETURN(const auto model, ModelFiles::Open(folder.path()));
  return ChatTemplate::Load(
      *model, files.contains("override") ? folder.path() / "override" : "");
}

std::string TextFrom(const Files& files, const char* tools = "null") {
  return Load(files)
      .value()
      ->Render({JsonOf(kHello), JsonOf(tools)})
      .value()
      .text;
}

absl::StatusOr<RenderedChat> Render(std::string_view source,
                                    const ChatInput& input) {
  QUIRE_ASSIGN_OR_RETURN(const auto chat, ChatTemplate::FromSource(source));
  return chat->Render(input);
}

TEST(ChatTemplateTest, RendersOrFailsAsTransformers) {
  const std::vector<Json> rows = ReadTemplateCases("chats.jsonl");
  ASSERT_GT(rows.size(), 1);
  ASSERT_OK_AND_ASSIGN(const auto model,
                       ModelFiles::Open(*rows[0]["model"].string()));
  for (size_t i = 1; i < rows.size(); ++i) {
    const std::string& file = *rows[i]["file"].string();
    const auto chat = ChatTemplate::Load(*model, file);
    for (const auto& [name, expected] : *rows[i]["texts"].object()) {
      const absl::StatusOr<RenderedChat> found =
          chat.ok() ? (*chat)->Render(InputOf(rows[0]["conversations"][name]))
                    : chat.status();
      // Where transformers fails on a call, another form of it may still do.
      if (expected.is_null() && name.find("_call") != std::string::npos)
        continue;
      EXPECT_EQ((found.ok() ? Json(found->text) : Json()).Dump(),
                expected.Dump())
          << file << " " << name << " " << found.status();
    }
  }
}

TEST(ChatTemplateTest, PrefersTheOverrideThenTheFileThenTheInlineTemplate) {
  Files files = {
      {kConfig,
       R"({"chat_template": "inline{{ bos_token }}", "bos_token": "<s>"})"}};
  EXPECT_EQ(TextFrom(files), "inline<s>");
  files["chat_template.jinja"] = "file{{ bos_token }}\n";
  EXPECT_EQ(TextFrom(files), "file<s>");
  files["override"] = "override{{ bos_token }}";
  EXPECT_EQ(TextFrom(files), "override<s>");
}

TEST(ChatTemplateTest, ChoosesAmongNamedTemplates) {
  const Files listed = {
      {kConfig, R"({"chat_template": [{"name": "rag", "template": "{%"},
      {"name": "tool_use", "template": "T"}, {"name": "default", "template": "D"}]})"}};
  const Files apart = {{"chat_template.jinja", "D"},
                       {"additional_chat_templates/tool_use.jinja", "T"}};
  for (const Files& files : {listed, apart}) {
    EXPECT_EQ(TextFrom(files), "D");
    EXPECT_EQ(TextFrom(files, "[]"), "D");
    EXPECT_EQ(TextFrom(files, "[{}]"), "T");
  }
}

TEST(ChatTemplateTest, ReadsSpecialTokensInEverySpelling) {
  Files files = {
      {"chat_template.jinja",
       "{{ bos_token }} {{ eos_token }} {{ unk_token }} {{ pad_token is "
       "defined }}"},
      {kConfig,
       R"({"bos_token": {"content": "<s>", "lstrip": false}, "eos_token": "old", "pad_token": null})"},
      {"special_tokens_map.json",
       R"({"eos_token": {"content": "</s>"}, "unk_token": "?"})"}};
  EXPECT_EQ(TextFrom(files), "<s> </s> ? False");
  files[kConfig] =
      R"({"added_tokens_decoder": {}, "bos_token": "B", "eos_token": "E"})";
  EXPECT_EQ(TextFrom(files), "B E ? False");
}

TEST(ChatTemplateTest, LoadsAModelWithoutAUsableTemplateAndRefusesChat) {
  const std::pair<Files, const char*> cases[] = {
      {{}, "no chat template; give one with --chat-template"},
      {{{kConfig, R"({"chat_template": null})"}}, "no chat template"},
      {{{kConfig, "{"}}, "tokenizer_config.json is not valid JSON"},
      {{{kConfig, R"({"chat_template": []})"}}, R"(one named "default")"},
      {{{"chat_template.jinja", "\n{% import 'a' as b %}"}},
       "chat_template.jinja: line 2"}};
  for (const auto& [files, words] : cases) {
    ASSERT_OK_AND_ASSIGN(const auto chat, Load(files));
    EXPECT_TRUE(FailsWith(chat->usable(), words));
    EXPECT_TRUE(FailsWith(chat->Render({JsonOf(kHello)}), words));
  }
}

TEST(ChatTemplateTest, TakesAnOverrideAsPeopleSaveIt) {
  EXPECT_EQ(
      TextFrom({{"override", "\uFEFF{% if 1 %}\r\na\r\n{% endif %}\r\nb\r\n"}}),
      "a\nb");
  EXPECT_EQ(TextFrom({{"override", R"({"chat_template": "a\nb"})"}}), "a\nb");
  const std::pair<std::string, const char*> cases[] = {
      {{"\xFF\xFEx\0", 4}, "UTF-16"},
      {"caf\xE9", "invalid UTF-8 at byte 3"},
      {" \n", "is empty"},
      {"{}", "no chat_template"},
      {"{{ a", "override: line 1"}};
  for (const auto& [bytes, words] : cases)
    EXPECT_TRUE(FailsWith(Load({{"override", bytes}}), words));
  const TempFolder folder;
  folder.Write("config.json", "{}");
  EXPECT_TRUE(
      FailsWith(ChatTemplate::Load(*ModelFiles::Open(folder.path()).value(),
                                   "no/such.jinja"),
                "no/such.jinja"));
  const auto comma = folder.Write("t.json", R"({"chat_template": "a",})");
  EXPECT_TRUE(FailsWith(
      ChatTemplate::Load(*ModelFiles::Open(folder.path()).value(), comma),
      "t.json is not valid JSON"));
}

TEST(ChatTemplateTest, GivesToolCallsInTheFormThatTheTemplateNeeds) {
  const std::string start =
      "{% set m = messages[0] %}{% set f = m.tool_calls[0].function %}";
  const auto text = [&](const char* rest) {
    return Render(start + rest, {JsonOf(kCall)}).value().text;
  };
  EXPECT_EQ(text("{{ m.content is defined }} {{ f.arguments|tojson }}"),
            R"(False {"z": "é", "a": 1})");
  EXPECT_EQ(text("{{ m.content + f.arguments|tojson }}"),
            R"({"z": "é", "a": 1})");
  EXPECT_EQ(text("{{ f.name + f.arguments }}"), R"(f{"z":"é","a":1})");
  const Json cut_off = JsonOf(R"([{"role": "assistant", "tool_calls":
      [{"function": {"name": "f", "arguments": "{\"z"}}]}])");
  EXPECT_EQ(Render(start + "{{ f.arguments }}", {cut_off}).value().text,
            R"({"z)");
}

TEST(ChatTemplateTest, RefusesBadInputByName) {
  const std::pair<const char*, const char*> messages[] = {
      {"null", "messages is missing"},
      {"[]", "messages must not be empty"},
      {"[1]", "messages[0] must be an object, not a number"},
      {R"([{"content": "a"}])", "messages[0].role is missing"},
      {R"([{"role": "user"}])", "messages[0].content is missing"},
      {R"([{"role": "user", "content": {}}])",
       "messages[0].content must be a string"},
      {R"([{"role": "user", "content": [{"type": "image_url"}]}])",
       R"(content[0].type is "image_url")"},
      {R"([{"role": "user", "content": [{"type": "text"}]}])",
       "content[0].text is missing"},
      {R"([{"role": "assistant", "tool_calls": "f"}])",
       "tool_calls must be a list"},
      {R"([{"role": "assistant", "tool_calls": [1]}])",
       "tool_calls[0].function.name is missing"}};
  for (const auto& [json, words] : messages)
    EXPECT_TRUE(FailsWith(Render("a", {JsonOf(json)}), words));

  const Json hello = JsonOf(kHello);
  const std::pair<ChatInput, const char*> inputs[] = {
      {{hello, JsonOf("{}")}, "tools must be a list"},
      {{hello, JsonOf("[1]")}, "tools[0] must be an object"},
      {{hello, {}, JsonOf("[]")}, "chat_template_kwargs must be an object"},
      {{hello, {}, JsonOf(R"({"messages": []})")}, "may not set messages"},
      {{hello, {}, {}, true, true}, "exclude each other"},
      {{hello, {}, {}, false, true}, "does not write the last message"},
      {{JsonOf(kCall), {}, {}, false, true}, "has no content"}};
  for (const auto& [input, words] : inputs)
    EXPECT_TRUE(FailsWith(Render("a", input), words));
}

TEST(ChatTemplateTest, SaysWhichStyleOfCallToExpect) {
  const auto style = [](const char* file, const char* tools) {
    const std::string source =
        ReadFile(std::string("tests/data/templates/") + file).value();
    return Render(source, {JsonOf(kHello), JsonOf(tools)})
        .value()
        .format.tool_calls;
  };
  const char* tools =
      R"([{"function": {"name": "f", "description": "", "parameters": {"properties": {}}}}])";
  EXPECT_EQ(style("tagged.jinja", tools), ToolCallStyle::kHermes);
  EXPECT_EQ(style("plain.jinja", tools), ToolCallStyle::kLlama3Json);
  EXPECT_EQ(style("plain.jinja", "null"), ToolCallStyle::kNone);
}

TEST(ChatTemplateTest, SaysWhetherThePromptOpensTheReasoning) {
  const auto opens = [](const char* ending, const char* content,
                        bool continued = false) {
    const Json::Array messages = {
        Json::Object{{"role", "assistant"}, {"content", content}}};
    return Render(std::string("{{ messages[0].content }}") + ending,
                  {messages, {}, {}, !continued, continued})
        .value()
        .format.starts_in_reasoning;
  };
  EXPECT_TRUE(opens("<think>\n\n", "a"));
  EXPECT_FALSE(opens("<think>\n</think>\n\n", "a"));
  EXPECT_FALSE(opens("<end>Answer:", "what is <think>"));
  EXPECT_TRUE(opens("<end>", "<think>So", /*continued=*/true));
  EXPECT_FALSE(opens("<end>", "<think>So</think>It", /*continued=*/true));
}

}  // namespace

}  // namespace quire::scheduler
