#include "scheduler/text/chat/chat_template.h"

#include <map>
#include <string>

#include "scheduler/text/output/output_parser.h"
#include "tests/scheduler/text/template_cases.h"
#include "tests/support/limited_meter.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire::scheduler {
namespace {

using Files = std::map<std::string, std::string>;

constexpr const char* kConfig = "tokenizer_config.json";
constexpr const char* kHello = R"([{"role": "user", "content": "Hi"}])";
constexpr const char* kFirstText = "{{ messages[0]['content'] }}";
constexpr const char* kTools = R"([{"function": {"name": "f"}}])";
constexpr const char* kCall =
    R"([{"role": "assistant", "content": null, "tool_calls":
    [{"function": {"name": "f", "arguments": "{\"z\":\"é\",\"a\":1}"}}]}])";

// A file named "override" is given as the override.
absl::StatusOr<std::unique_ptr<const ChatTemplate>> Load(const Files& files) {
  const TempFolder folder;
  folder.Write("config.json", "{}");
  folder.Write("tokenizer.json", "{}");
  for (const auto& [name, bytes] : files) folder.Write(name, bytes);
  QUIRE_ASSIGN_OR_RETURN(const auto model, ModelFiles::Open(folder.path()));
  QUIRE_ASSIGN_OR_RETURN(const auto config, TokenizerConfig::Load(*model));
  return ChatTemplate::Load(
      *model, config,
      files.contains("override") ? folder.path() / "override" : "");
}

std::string TextFrom(const Files& files, const char* tools = "null") {
  WorkMeter unlimited;
  return Load(files)
      .value()
      ->Render({JsonOf(kHello), JsonOf(tools)}, {unlimited})
      .value()
      .prompt.text;
}

absl::StatusOr<RenderedChat> Render(std::string_view source,
                                    const ChatPrompt& input) {
  QUIRE_ASSIGN_OR_RETURN(const auto chat, ChatTemplate::FromSource(source));
  WorkMeter unlimited;
  return chat->Render(input, {unlimited});
}

TEST(ChatTemplateTest, PrefersTheOverrideThenTheFileThenTheInlineTemplate) {
  Files files = {
      {kConfig,
       R"({"chat_template": "{{ messages[0].content }}inline{{ bos_token }}", "bos_token": "<s>"})"}};
  EXPECT_EQ(TextFrom(files), "Hiinline<s>");
  files["chat_template.jinja"] =
      "{{ messages[0].content }}file{{ bos_token }}\n";
  EXPECT_EQ(TextFrom(files), "Hifile<s>");
  files["override"] = "{{ messages[0].content }}override{{ bos_token }}";
  EXPECT_EQ(TextFrom(files), "Hioverride<s>");
}

TEST(ChatTemplateTest, ChoosesAmongNamedTemplates) {
  const Files listed = {
      {kConfig, R"({"chat_template": [{"name": "rag", "template": "{%"},
      {"name": "tool_use", "template": "{{ messages[0].content }}T{{ tools[0].function.name }}"}, {"name": "default", "template": "{{ messages[0].content }}D"}]})"}};
  const Files apart = {
      {"chat_template.jinja", "{{ messages[0].content }}D"},
      {"additional_chat_templates/tool_use.jinja",
       "{{ messages[0].content }}T{{ tools[0].function.name }}"}};
  for (const Files& files : {listed, apart}) {
    EXPECT_EQ(TextFrom(files), "HiD");
    EXPECT_EQ(TextFrom(files, "[]"), "HiD");
    EXPECT_EQ(TextFrom(files, kTools), "HiTf");
  }
}

TEST(ChatTemplateTest, ReadsSpecialTokensInEverySpelling) {
  Files files = {
      {"chat_template.jinja",
       "{{ messages[0].content }}{{ bos_token }} {{ eos_token }} {{ unk_token "
       "}} {{ pad_token is "
       "defined }}"},
      {kConfig,
       R"({"bos_token": {"content": "<s>", "lstrip": false}, "eos_token": "old", "pad_token": null})"},
      {"special_tokens_map.json",
       R"({"eos_token": {"content": "</s>"}, "unk_token": "?"})"}};
  EXPECT_EQ(TextFrom(files), "Hi<s> </s> ? False");
  files[kConfig] =
      R"({"added_tokens_decoder": {}, "bos_token": "B", "eos_token": "E"})";
  EXPECT_EQ(TextFrom(files), "HiB E  False");
}

TEST(ChatTemplateTest, LoadsAModelWithoutAUsableTemplateAndRefusesChat) {
  const std::pair<Files, const char*> cases[] = {
      {{}, "no chat template; give one with --chat-template"},
      {{{kConfig, R"({"chat_template": null})"}}, "no chat template"},
      {{{"chat_template.jinja", "{{ prompt }}"}}, "must use the content"},
      {{{kConfig, R"({"chat_template": []})"}}, R"(one named "default")"},
      {{{"chat_template.jinja", "\n{% import 'a' as b %}"}},
       "chat_template.jinja: line 2"}};
  for (const auto& [files, words] : cases) {
    ASSERT_OK_AND_ASSIGN(const auto chat, Load(files));
    WorkMeter unlimited;
    EXPECT_TRUE(FailsWith(chat->usable(), words));
    EXPECT_TRUE(FailsWith(chat->Render({JsonOf(kHello)}, {unlimited}), words));
  }
}

TEST(ChatTemplateTest, GivesThePromptOrTheMetersErrorAtEveryLimit) {
  // The first loses the call, and so needs repairs. The second parses its
  // arguments. The third refuses it until it has an id. None has tools.
  for (const char* source :
       {"{% for m in messages %}{{ m.content }}{{ m.tool_calls is defined }}{% "
        "endfor %}",
        "{% for m in messages %}{{ m.content }}{{ m.tool_calls | default([]) | "
        "tojson }}{% endfor %}",
        "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}"
        "{{ c.id + c.function.name }}{% endfor %}{% endfor %}"}) {
    ASSERT_OK_AND_ASSIGN(const auto chat, ChatTemplate::FromSource(source));
    const ChatPrompt input = {JsonOf(kCall), JsonOf(kTools)};
    LimitedMeter roomy;
    ASSERT_OK_AND_ASSIGN(const RenderedChat whole,
                         chat->Render(input, {roomy}));
    for (size_t limit = 0; limit < roomy.peak(); limit += 50) {
      LimitedMeter tight(limit);
      ASSERT_TRUE(FailsWith(chat->Render(input, {tight}), "over the limit"))
          << limit;
    }
    LimitedMeter enough(roomy.peak() + 1000);
    EXPECT_EQ(chat->Render(input, {enough}).value().prompt.text,
              whole.prompt.text);
  }
}

TEST(ChatTemplateTest, ChargesForWhatATemplateMakesAndStopsWhenTold) {
  ASSERT_OK_AND_ASSIGN(
      const auto chat,
      ChatTemplate::FromSource(
          "{{ messages[0].content }}{% set x = 'x' * bytes | default(0) %}"
          "{% for i in range(turns | default(0)) %}{{ '' }}{% endfor %}"));
  LimitedMeter small(1 << 20);
  EXPECT_TRUE(FailsWith(
      chat->Render({JsonOf(kHello), {}, JsonOf(R"({"bytes": 2000000})")},
                   {small}),
      "over the limit"));
  const ChatPrompt slow = {JsonOf(kHello), {}, JsonOf(R"({"turns": 100000})")};
  LimitedMeter whole;
  EXPECT_OK(chat->Render(slow, {whole}));
  LimitedMeter cancelled;
  cancelled.CancelAfter(whole.checks() / 2);
  EXPECT_TRUE(absl::IsCancelled(chat->Render(slow, {cancelled}).status()));
}

TEST(ChatTemplateTest, TakesAnOverrideAsPeopleSaveIt) {
  EXPECT_EQ(TextFrom({{"override",
                       "\uFEFF{% if 1 %}\r\na\r\n{% endif %}\r\n{{ "
                       "messages[0].content }}\r\n"}}),
            "a\nHi");
  EXPECT_EQ(
      TextFrom(
          {{"override",
            R"({"chat_template": "a\n{{ messages[0].content }}", "max": Infinity})"}}),
      "a\nHi");
  const std::pair<std::string, const char*> cases[] = {
      {{"\xFF\xFEx\0", 4}, "UTF-16"},
      {"caf\xE9", "invalid UTF-8 at byte 3"},
      {" \n", "is empty"},
      {"{}", "no chat_template"},
      {"chatml", "must use the content of `messages`"},
      {"{{ messages | length }}", "must use the content of `messages`"},
      {"{{ a", "override: line 1"}};
  for (const auto& [bytes, words] : cases)
    EXPECT_TRUE(FailsWith(Load({{"override", bytes}}), words));
  const TempFolder folder;
  folder.Write("config.json", "{}");
  EXPECT_TRUE(
      FailsWith(ChatTemplate::Load(*ModelFiles::Open(folder.path()).value(), {},
                                   "no/such.jinja"),
                "no/such.jinja"));
  const auto comma = folder.Write("t.json", R"({"chat_template": "a",})");
  EXPECT_TRUE(FailsWith(
      ChatTemplate::Load(*ModelFiles::Open(folder.path()).value(), {}, comma),
      "t.json is not valid JSON"));
}

TEST(ChatTemplateTest, GivesToolCallsInTheFormThatTheTemplateNeeds) {
  const std::string start =
      "{% set m = messages[0] %}{% set f = m.tool_calls[0].function %}"
      "{{ f.name }} ";
  const auto text = [&](const char* rest, const char* messages = kCall) {
    return Render(start + rest, {JsonOf(messages)}).value().prompt.text;
  };
  EXPECT_EQ(text("{{ m.content is defined }} {{ f.arguments|tojson }}"),
            R"(f False {"z": "é", "a": 1})");
  EXPECT_EQ(text("{{ m.content + f.arguments|tojson }}"),
            R"(f {"z": "é", "a": 1})");
  EXPECT_EQ(text("{{ '' + f.arguments }}"), R"(f {"z":"é","a":1})");
  EXPECT_EQ(text("{{ f.arguments if f.arguments is string }}"),
            R"(f {"z":"é","a":1})");
  EXPECT_EQ(text("{{ f.arguments }}", R"([{"role": "assistant", "tool_calls":
      [{"function": {"name": "f", "arguments": "{\"z"}}]}])"),
            R"(f {"z)");
}

TEST(ChatTemplateTest, RefusesAConversationThatItCannotKeepWhole) {
  const Json messages = JsonOf(R"([{"role": "user", "content": "Hi"},
      {"role": "assistant", "content": "Hi"},
      {"role": "user", "content": "Hi, in more bytes than the template takes of it"}])");
  EXPECT_TRUE(FailsWith(Render("{{ messages[-1].content }}", {messages}),
                        "messages[0] would be lost"));
  EXPECT_TRUE(FailsWith(
      Render("{% for m in messages %}{{ m.content[:40] }}{% endfor %}",
             {messages}),
      "messages[2] would be lost"));
}

TEST(ChatTemplateTest, RefusesBadInputByName) {
  const std::pair<const char*, const char*> messages[] = {
      {"null", "messages is missing"},
      {"[]", "messages must not be empty"},
      {"[1]", "messages[0] must be an object, not 1"},
      {R"([{"content": "a"}])", "messages[0].role is missing"},
      {R"([{"role": "User", "content": "a"}])", R"([0].role is "User")"},
      {R"([{"role": "", "content": "a"}])", R"([0].role is "")"},
      {R"([{"role": "content", "content": "a"}])", R"([0].role is "content")"},
      {R"([{"role": "assistant", "function_call": {"name": "f"}}])",
       "messages[0].function_call is not supported"},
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
    EXPECT_TRUE(FailsWith(Render(kFirstText, {JsonOf(json)}), words));

  const Json hello = JsonOf(kHello);
  const Json answered = JsonOf(R"([{"role": "user", "content": "a"},
      {"role": "assistant", "content": "b"}])");
  const std::pair<ChatPrompt, const char*> inputs[] = {
      {{hello, JsonOf("{}")}, "tools must be a list"},
      {{hello, JsonOf("[1]")}, "tools[0] must be an object"},
      {{hello, {}, JsonOf("[]")}, "chat_template_kwargs must be an object"},
      {{hello, {}, JsonOf(R"({"messages": []})")}, "may not set messages"},
      {{hello, {}, {}, true, true}, "exclude each other"},
      {{.messages = hello, .reasoning_effort = "huge"},
       "reasoning_effort must"},
      {{.messages = hello, .tool_choice = {ToolChoice::Mode::kRequired}},
       "tool_choice requires"},
      {{answered, {}, {}, false, true}, "does not write the last message"},
      {{JsonOf(R"([{"role": "assistant"}])"), {}, {}, false, true},
       "has no content"}};
  for (const auto& [input, words] : inputs)
    EXPECT_TRUE(FailsWith(Render(kFirstText, input), words));
}

TEST(ChatTemplateTest, SaysWhichCallsToExpect) {
  const auto format = [](const char* file, const ChatPrompt& input) {
    const std::string source =
        ReadFile(std::string("tests/data/templates/") + file).value();
    return Render(source, input).value().format;
  };
  ChatPrompt input = {JsonOf(kHello), JsonOf(kTools)};
  EXPECT_EQ(format("tagged.jinja", input).syntax->name, "hermes");
  EXPECT_EQ(format("any_role.jinja", input).syntax->name, "hermes");
  EXPECT_EQ(format("plain.jinja", input).syntax->name, "llama3");
  EXPECT_TRUE(format("tagged.jinja", input).model_reasons);
  EXPECT_FALSE(format("plain.jinja", input).model_reasons);
  EXPECT_NE(format("plain.jinja", input).tools, nullptr);
  EXPECT_EQ(format("plain.jinja", {input.messages}).tools, nullptr);
  input.tool_choice.mode = ToolChoice::Mode::kNone;
  EXPECT_EQ(format("plain.jinja", input).tools, nullptr);
}

TEST(ChatTemplateTest, SaysWhereThePromptLeavesTheOutput) {
  const auto start = [](const char* ending, const char* content,
                        bool continued = false) {
    const Json::Array messages = {
        Json::Object{{"role", "assistant"}, {"content", content}}};
    return Render(std::string("{{ messages[0].content }}") + ending,
                  {messages, {}, {}, !continued, continued})
        .value()
        .format.start;
  };
  EXPECT_EQ(start("<think>\n\n", "a"), OutputStart::kInReasoning);
  EXPECT_EQ(start("<think>\n</think>\n\n", "a"), OutputStart::kInAnswer);
  EXPECT_EQ(start("<end>Answer:", "what is <think>"), OutputStart::kFresh);
  EXPECT_EQ(start("{# <|tool_call><channel|> #}<|channel>thought\n", "a"),
            OutputStart::kInReasoning);
  EXPECT_EQ(start("<|tool_call><|channel>thought\n<channel|>", "a"),
            OutputStart::kInAnswer);
  EXPECT_EQ(start("<end>", "<think>So", /*continued=*/true),
            OutputStart::kInReasoning);
  EXPECT_EQ(start("<end>", "<think>So</think>", /*continued=*/true),
            OutputStart::kInAnswer);
  EXPECT_EQ(start("<end>", "It is", /*continued=*/true),
            OutputStart::kInAnswer);
  EXPECT_EQ(start("<end>", "", /*continued=*/true), OutputStart::kFresh);
}

TEST(ChatTemplateTest, GivesTheNearestEffortThatTheTemplateTakes) {
  const auto text = [](const std::string& source, const char* effort,
                       const char* kwargs = "null") {
    return Render(kFirstText + source, {.messages = JsonOf(kHello),
                                        .kwargs = JsonOf(kwargs),
                                        .reasoning_effort = effort})
        .value()
        .prompt.text;
  };
  const std::string shown = " {{ reasoning_effort }} {{ enable_thinking }}";
  const auto only = [&](const std::string& levels) {
    return shown + "{{ raise_exception('No.') if reasoning_effort is defined " +
           "and reasoning_effort not in " + levels + " }}";
  };
  EXPECT_EQ(text(shown, ""), "Hi  ");
  EXPECT_EQ(text(shown, "max"), "Hi max True");
  EXPECT_EQ(text(shown, "none"), "Hi none False");
  EXPECT_EQ(text(shown, "low", R"({"enable_thinking": false})"),
            "Hi low False");
  EXPECT_EQ(text(shown, "low", R"({"reasoning_effort": "x"})"), "Hi x True");
  EXPECT_EQ(text(only("['low', 'medium', 'xhigh']"), "high"), "Hi xhigh True");
  EXPECT_EQ(text(only("['low', 'medium', 'xhigh']"), "none"), "Hi low False");
  EXPECT_EQ(text(only("['none', 'high']"), "minimal"), "Hi high True");
  EXPECT_EQ(text(shown + "{# <|channel|><|message|> #}", "max"),
            "Hi high True");
  EXPECT_EQ(text("{{ '!' if thinking }}", "low"), "Hi!");
  EXPECT_EQ(text("{{ '!' if thinking }}", "low", R"({"thinking": false})"),
            "Hi");
}

TEST(ChatTemplateTest, TurnsThinkingOnByTheTemplatesOwnSwitch) {
  const auto text = [](const char* effort, const char* kwargs = "null") {
    return Render(
               kFirstText +
                   std::string("{{ '!' if thinking }}{{ reasoning_effort }}"),
               {.messages = JsonOf(kHello),
                .kwargs = JsonOf(kwargs),
                .reasoning_effort = effort,
                .enable_thinking = true})
        .value()
        .prompt.text;
  };
  EXPECT_EQ(text(""), "Hi!");
  EXPECT_EQ(text("none"), "Hi!");
  EXPECT_EQ(text("low"), "Hi!low");
  EXPECT_EQ(text("", R"({"thinking": false})"), "Hi");
}

constexpr const char* kEveryRole =
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}";

TEST(ChatTemplateTest, WritesCallsAsTextThatEachFormatsParserReads) {
  const Json messages = JsonOf(R"([{"role": "assistant", "tool_calls": [
      {"name": "f", "arguments": "{\"a\": \"x \\\"y\", \"b\": [1, {\"c\": \"\"}]}"}]}])");
  const Json tools = JsonOf(R"([{"name": "f", "parameters": {"properties":
      {"a": {"type": "string"}, "b": {"type": "array"}}}}])");
  for (const ToolFormat& format : ToolFormats()) {
    SCOPED_TRACE(format.name);
    ASSERT_OK_AND_ASSIGN(const auto chat,
                         ChatTemplate::FromSource(kEveryRole, {}, format.name));
    WorkMeter unlimited;
    ASSERT_OK_AND_ASSIGN(const RenderedChat rendered,
                         chat->Render({messages, tools}, {unlimited}));
    const std::string_view role = "<assistant>";
    const std::string& text = rendered.prompt.text;
    OutputParser parser(rendered.format);
    ParsedOutput parsed;
    parser.Add(text.substr(text.find(role) + role.size()), parsed);
    parser.Finish(parsed);
    ASSERT_EQ(parsed.tool_calls.size(), 1) << text;
    EXPECT_EQ(parsed.content, "");
    EXPECT_EQ(Json::Parse(parsed.tool_calls[0].arguments, "call")->Dump(),
              R"({"a":"x \"y","b":[1,{"c":""}]})");
  }
}

TEST(ChatTemplateTest, MakesOnlyTheChangesThatTheTemplateInsistsOn) {
  const Json messages = JsonOf(R"([{"role": "system", "content": "a"},
      {"role": "system", "content": "b"}, {"role": "user", "content": "c"},
      {"role": "assistant", "content": "d", "reasoning": "e", "tool_calls": [
          {"id": "1", "name": "f"}, {"id": "2", "name": "g"}]},
      {"role": "tool", "content": "h", "tool_call_id": "2"},
      {"role": "tool", "content": "i", "tool_call_id": "1"},
      {"role": "system", "content": "j"}])");
  const auto refusing = [&](const std::string& condition) {
    return Render("{% for m in messages %}{{ raise_exception('No.') if " +
                      condition +
                      " }}<{{ m.role[0] }}{{ m.name }}>{{ m.thinking }}"
                      "{{ m.content | replace('\\n\\n', '+') }}"
                      "{% for c in m.tool_calls %}({{ c.id }}{{ c.name }})"
                      "{% endfor %}{% endfor %}",
                  {messages})
        .value()
        .prompt.text;
  };
  EXPECT_EQ(refusing("false"), "<s>a<s>b<u>c<a>ed(1f)(2g)<tg>h<tf>i<s>j");
  EXPECT_EQ(refusing("m.role == 'system' and not loop.first"),
            "<s>a+b<u>c<a>ed(1f)(2g)<tg>h<tf>i<u>j");
  EXPECT_EQ(refusing("m.role == 'system'"),
            "<u>a+b+c<a>ed(1f)(2g)<tg>h<tf>i<u>j");
  EXPECT_EQ(refusing("m.tool_calls | length > 1"),
            "<s>a<s>b<u>c<a>ed(1f)<tf>i<a>(2g)<tg>h<s>j");
  EXPECT_EQ(refusing("m.content and m.thinking and m.tool_calls"),
            "<s>a<s>b<u>c<a>e+d(1f)(2g)<tg>h<tf>i<s>j");
  EXPECT_EQ(refusing("m.role in ['system', 'user'] and loop.index > 3 and "
                     "loop.previtem.role == 'tool'"),
            "<s>a<s>b<u>c<a>ed(1f)(2g)<tg>h<tf>i<a>OK.<u>j");
}

TEST(ChatTemplateTest, ShowsToolsThatTheTemplateFailsOn) {
  const std::string source =
      std::string(kEveryRole) +
      "{% for t in tools or [] %}[{{ t.function.name + t.function.description "
      "+ t.function.parameters.get('default', '') }}]{% endfor %}";
  const auto text = [&](const char* tools) {
    return Render(source, {JsonOf(kHello), JsonOf(tools)}).value().prompt.text;
  };
  EXPECT_EQ(text(R"([{"name": "f"}])"), "<user>Hi[f]");
  EXPECT_NE(text(R"([{"name": "f", "parameters": {"default": 1}}])")
                .find(R"("parameters": {"default": 1})"),
            std::string::npos);
}

}  // namespace

}  // namespace quire::scheduler
