// Chats through the request path, with scripted tokens.

#include <string_view>

#include "tests/scheduler/api/api_fixture.h"
#include "tests/scheduler/text/template_cases.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

using Ids = std::vector<TokenId>;

// They follow the 256 bytes, and are all special.
enum Tag : TokenId { kThink = 256, kEndThink, kCall, kEndCall, kPad, kEnd };

constexpr std::string_view kTemplate =
    "{# <tool_call></tool_call></think> #}{{ messages[0].content }}"
    "{% if open %}<think>\n{% endif %}";

std::unique_ptr<const Tokenizer> TagTokenizer() {
  std::string vocab;
  std::string added;
  TokenId id = 0;
  for (; id < kThink; ++id) vocab += fmt::format(R"("<0x{0:02X}>": {0},)", id);
  for (const char* tag : {"<think>", "</think>", "<tool_call>", "</tool_call>",
                          "<pad>", "<end>"}) {
    vocab += fmt::format(R"("{}": {},)", tag, id++);
    added += fmt::format(R"({{"content": "{}", "special": true}},)", tag);
  }
  vocab.pop_back();
  added.pop_back();
  return ParseTokenizer(
             R"({"model": {"byte_fallback": true, "merges": [], "vocab": {)" +
             vocab + R"(}}, "added_tokens": [)" + added +
             R"(], "decoder": {"type": "ByteFallback"}})")
      .value();
}

void AppendTo(Ids& ids, Tag tag) { ids.push_back(tag); }
void AppendTo(Ids& ids, std::string_view text) {
  for (const unsigned char byte : text) ids.push_back(byte);
}

// The ids of tags and of texts, a byte a token.
template <typename... Parts>
Ids Script(const Parts&... parts) {
  Ids ids;
  (AppendTo(ids, parts), ...);
  return ids;
}

ChatPrompt Chat(std::string_view tools = R"([{"type": "function"}])") {
  return {.messages = JsonOf(R"([{"role": "user", "content": "Hi"}])"),
          .tools = JsonOf(tools)};
}

class ChatTest : public QuietTest {
 protected:
  // Streams `output`, cut before each of `cuts`, and joins the pieces.
  ReplyChoice Answer(ChatPrompt chat, const Ids& output,
                     Ending ending = Ending::kStopToken,
                     std::vector<size_t> cuts = {}) {
    const RequestId id = path_.Generate(
        NewCaller(), {.prompt = std::move(chat), .stream = true},
        [this](absl::StatusOr<Reply> piece) { pieces_.Put(std::move(piece)); });
    prompt_ = engine_.submitted.Take().prompt;
    cuts.push_back(output.size());
    Reply reply;
    size_t start = 0;
    for (const size_t cut : cuts) {
      path_.Deliver(
          {{.request = id,
            .tokens = {output.begin() + start, output.begin() + cut},
            .ending = cut == output.size() ? ending : Ending::kNone}});
      reply.Append(pieces_.Take().value());
      start = cut;
    }
    return reply.choices.at(0);
  }

  Ids prompt_;
  Mailbox<absl::StatusOr<Reply>> pieces_;
  ScriptedEngine engine_;
  const std::unique_ptr<const Tokenizer> tokenizer_ = TagTokenizer();
  const std::unique_ptr<const ChatTemplate> template_ =
      ChatTemplate::FromSource(kTemplate).value();
  RequestPath path_{engine_, *tokenizer_, {.chat_template = template_.get()}};
};

TEST_F(ChatTest, FindsMarkupMadeOfSpecialTokensHoweverItIsCut) {
  const Ids output =
      Script(kThink, "Hm, ž", kPad, kEndThink, "Sure.", kCall,
             R"({"name": "f", "arguments": {"a": "🙂"}})", kEndCall, kCall,
             R"({"name": "g", "arguments": {}})", kEndCall, kEnd);
  for (size_t cut = 1; cut < output.size(); ++cut) {
    SCOPED_TRACE(cut);
    const ReplyChoice choice =
        Answer(Chat(), output, Ending::kStopToken, {cut});
    EXPECT_EQ(choice.reasoning, "Hm, ž");
    EXPECT_EQ(choice.text, "Sure.");
    EXPECT_EQ(choice.tokens.ids, output);
    EXPECT_EQ(choice.finish_reason, FinishReason::kToolCalls);
    ASSERT_EQ(choice.tool_calls.size(), 2);
    EXPECT_EQ(choice.tool_calls[0].name, "f");
    EXPECT_EQ(choice.tool_calls[0].arguments, R"({"a": "🙂"})");
    EXPECT_EQ(choice.tool_calls[1].name, "g");
    EXPECT_EQ(choice.tool_calls[1].index, 1);
    EXPECT_NE(choice.tool_calls[0].id, choice.tool_calls[1].id);
  }
}

TEST_F(ChatTest, LooksForCallsOnlyIfTheyAreWanted) {
  const std::string call =
      R"(<tool_call>{"name": "f", "arguments": {}}</tool_call>)";
  ChatPrompt declined = Chat();
  declined.parse_tool_calls = false;
  for (const ChatPrompt& chat : {Chat("null"), Chat("[]"), declined}) {
    const ReplyChoice choice = Answer(chat, Script(call, kEnd));
    EXPECT_EQ(choice.text, call);
    EXPECT_EQ(choice.finish_reason, FinishReason::kStop);
  }
}

TEST_F(ChatTest, ACallThatIsCutOffEndsWithLength) {
  const ReplyChoice choice =
      Answer(Chat(), Script(kCall, R"({"name": "f", "arguments": {"a)"),
             Ending::kLength);
  EXPECT_EQ(choice.tool_calls.at(0).arguments, R"({"a)");
  EXPECT_EQ(choice.finish_reason, FinishReason::kLength);
}

TEST_F(ChatTest, GoesOnWithReasoningThatThePromptOpened) {
  ChatPrompt chat = Chat();
  chat.kwargs = JsonOf(R"({"open": true})");
  const ReplyChoice choice = Answer(chat, Script("Hm", kEndThink, "Yes", kEnd));
  EXPECT_EQ(prompt_, Script("Hi", kThink, "\n"));
  EXPECT_EQ(choice.reasoning, "Hm");
  EXPECT_EQ(choice.text, "Yes");
}

TEST_F(ChatTest, TakesTextPartsAndNamesOthers) {
  const auto tokenize = [this](std::string_view part) {
    Mailbox<absl::StatusOr<Ids>> ids;
    path_.Tokenize(NewCaller(),
                   ChatPrompt{JsonOf(fmt::format(
                       R"([{{"role": "user", "content": [{}]}}])", part))},
                   std::nullopt,
                   [&ids](auto result) { ids.Put(std::move(result)); });
    return ids.Take();
  };
  EXPECT_EQ(tokenize(R"({"type": "text", "text": "Hi"})").value(),
            Script("Hi"));
  EXPECT_TRUE(FailsWith(tokenize(R"({"type": "image_url"})"), "image_url"));
}

}  // namespace
}  // namespace quire::scheduler
