// Chats through the request path, with scripted tokens.

#include <string_view>

#include "common/error_details.h"
#include "tests/scheduler/api/api_fixture.h"
#include "tests/scheduler/text/template_cases.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

using Ids = std::vector<TokenId>;

// They follow the 256 bytes, and all but the last are special.
enum Tag : TokenId {
  kThink = 256,
  kEndThink,
  kCall,
  kEndCall,
  kPad,
  kEnd,
  kTagEndAndNewline
};

constexpr std::string_view kTemplate =
    "{# <tool_call></tool_call></think> #}{{ messages[0].content }}"
    "{% for tool in tools or [] %}{{ tool.name or tool.function.name }}{% "
    "endfor %}"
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
  vocab += fmt::format(R"(">\n": {})", id);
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

ChatPrompt Chat(std::string_view tools = R"([{"name": "f"}, {"name": "g"}])") {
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
        NewCaller(),
        {.prompt = std::move(chat),
         .sampling = options_,
         .stream = true,
         .shape = shape_},
        [this](absl::StatusOr<Reply> piece) { pieces_.Put(std::move(piece)); });
    request_ = engine_.submitted.Take();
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
    usage_ = reply.usage.value();
    return reply.choices.at(0);
  }

  SamplingOptions options_;
  std::shared_ptr<const OutputShape> shape_;
  TokenRequest request_;
  Usage usage_;
  Mailbox<absl::StatusOr<Reply>> pieces_;
  ScriptedEngine engine_;
  const std::unique_ptr<const Tokenizer> tokenizer_ = TagTokenizer();
  const std::unique_ptr<const ChatTemplate> template_ =
      ChatTemplate::FromSource(kTemplate).value();
  RequestPath path_{
      engine_,
      *tokenizer_,
      {.defaults = {.eos_tokens = {kEnd}}, .chat_template = template_.get()}};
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
  EXPECT_EQ(request_.prompt, Script("Hifg", kThink, "\n"));
  EXPECT_EQ(choice.reasoning, "Hm");
  EXPECT_EQ(choice.text, "Yes");
}

TEST_F(ChatTest, KeepsTheOrderOfItsPartsAndCountsReasoning) {
  using Kind = ReplyChoice::Run::Kind;
  const ReplyChoice choice = Answer(
      Chat(),
      Script(kThink, "Hm", kEndThink, "So", kCall,
             R"({"name": "f", "arguments": {}})", kEndCall, "Done", kEnd),
      Ending::kStopToken, {2, 5, 20});
  std::vector<std::pair<Kind, size_t>> order;
  order.reserve(choice.order.size());
  for (const auto [kind, size] : choice.order) order.emplace_back(kind, size);
  EXPECT_EQ(order, (decltype(order){{Kind::kReasoning, 2},
                                    {Kind::kText, 2},
                                    {Kind::kCalls, 1},
                                    {Kind::kText, 4}}));
  EXPECT_EQ(usage_.reasoning_tokens, 4);
}

TEST_F(ChatTest, AStopStringEndsTextButNeverACall) {
  options_.stop = {"never", "\n"};
  const ReplyChoice choice = Answer(
      Chat(), Script(kCall, "\n", R"({"name": "f", "arguments": {"never": 1}})",
                     "\n", kEndCall, "I never", kEnd));
  EXPECT_EQ(choice.tool_calls.at(0).arguments, R"({"never": 1})");
  EXPECT_EQ(choice.stop_reason, StopReason("never"));
  EXPECT_EQ(choice.finish_reason, FinishReason::kToolCalls);
}

TEST_F(ChatTest, AStopStringHeedsTheEdgeOfACallWithinOneToken) {
  options_.stop = {"\n"};
  const ReplyChoice choice =
      Answer(Chat(), Script("<tool_call", kTagEndAndNewline,
                            R"({"name": "f", "arguments": {}}</tool_call)",
                            kTagEndAndNewline, "More", kEnd));
  EXPECT_EQ(choice.tool_calls.at(0).arguments, "{}");
  EXPECT_EQ(choice.text, "");
  EXPECT_EQ(choice.stop_reason, StopReason("\n"));
}

TEST_F(ChatTest, AStopTokenEndsTextButNeverACall) {
  const Ids output =
      Script("So", kCall, R"({"name": "f", "arguments": {"a": "!"}})", kEndCall,
             "Yes!No");
  for (const auto& [stop, text] :
       {std::pair<TokenId, std::string>{'!', "SoYes"}, {kEndCall, "So"}}) {
    options_.stop_token_ids = {stop, kPad};
    const ReplyChoice choice = Answer(Chat(), output, Ending::kLength);
    EXPECT_EQ(request_.sampling.stop_tokens, (Ids{kPad, kEnd}));
    EXPECT_EQ(choice.tool_calls.at(0).arguments, R"({"a": "!"})");
    EXPECT_EQ(choice.text, text);
    EXPECT_EQ(choice.tokens.ids.back(), stop);
    EXPECT_EQ(choice.stop_reason, StopReason(stop));
    EXPECT_EQ(choice.finish_reason, FinishReason::kToolCalls);
  }
  options_ = {.min_tokens = 2, .stop_token_ids = {'!'}};
  EXPECT_EQ(Answer(Chat(), Script("a!!b", kEnd)).text, "a!");
}

TEST_F(ChatTest, RefusesAChoiceOfToolsThatNothingWouldEnforce) {
  for (const ToolChoice& choice :
       {ToolChoice{.mode = ToolChoice::Mode::kRequired},
        ToolChoice{.names = {"f"}}}) {
    ChatPrompt chat = Chat();
    chat.parse_tool_calls = false;
    chat.tool_choice = choice;
    path_.Generate(NewCaller(), {.prompt = std::move(chat)},
                   [this](auto piece) { pieces_.Put(std::move(piece)); });
    EXPECT_TRUE(FailsWith(pieces_.Take(), "tool_choice cannot be enforced"));
  }
}

TEST_F(ChatTest, CountsWhatItsParsersKeepOfTheTools) {
  const auto chat = ChatTemplate::FromSource(kTemplate, {}, "qwen-xml").value();
  // With no end token there is no grammar, which would be counted too.
  RequestPath path(engine_, *tokenizer_, {.chat_template = chat.get()});
  const std::string name(1 << 20, 'a');
  Mailbox<bool> done;
  const auto caller = NewCaller();
  path.Generate(
      caller,
      {.prompt = Chat(R"([{"name": "f", "parameters": {"properties": {")" +
                      name + R"(": {}}}}])")},
      [](const auto&) {});
  engine_.submitted.Take();
  // Once the next long input has its turn, the first one's lease is gone.
  path.Detokenize(caller, Ids(1 << 16, -1), false, [&](const auto&) {
    done.Put(budget_.used() > std::ssize(name));
  });
  EXPECT_TRUE(done.Take());
}

TEST_F(ChatTest, OnlyTheRequestsOwnStopTokenIsAReason) {
  options_.stop_token_ids = {kPad};
  EXPECT_EQ(Answer(Chat("null"), Script("a", kPad)).stop_reason,
            StopReason(kPad));
  EXPECT_EQ(Answer(Chat("null"), Script("a", kEnd)).stop_reason, StopReason());
}

TEST_F(ChatTest, HasAGrammarOnlyForCallsThatWillBeParsed) {
  Answer(Chat(), Script(kEnd));
  ASSERT_NE(request_.sampling.constraint, nullptr);
  EXPECT_NE(request_.sampling.constraint->grammar, "");
  ChatPrompt unparsed = Chat();
  unparsed.parse_tool_calls = false;
  ChatPrompt hidden = Chat();
  hidden.tool_choice.mode = ToolChoice::Mode::kNone;
  for (const ChatPrompt& chat : {Chat("null"), unparsed, hidden}) {
    Answer(chat, Script(kEnd));
    EXPECT_EQ(request_.sampling.constraint, nullptr);
  }
}

TEST_F(ChatTest, GrammarsSeeMarkersAndNoOtherSpecialToken) {
  const GrammarVocabulary& vocabulary = *engine_.vocabulary;
  EXPECT_EQ(vocabulary.bytes.substr(256),
            "<think></think><tool_call></tool_call>>\n");
  EXPECT_EQ(vocabulary.lengths.at(kPad), 0);
  EXPECT_EQ(vocabulary.end_tokens, Ids{kEnd});
}

TEST_F(ChatTest, AShapedAnswerIsTheTextThatItsGrammarSaw) {
  shape_ = std::make_shared<OutputShape>(
      OutputShape{OutputShape::Regex{".*"}, "regex"});
  options_.ignore_eos = true;
  EXPECT_EQ(Answer(Chat("null"), Script("a", kCall, "b", kEnd)).text,
            "a<tool_call>b");
  EXPECT_EQ(request_.sampling.stop_tokens, Ids{kEnd});
  EXPECT_GE(request_.sampling.min_tokens, request_.max_tokens);
}

TEST_F(ChatTest, AGrammarThatFailsInMidAnswerNamesItsField) {
  const auto regex = std::make_shared<const OutputShape>(
      OutputShape{OutputShape::Regex{".*"}, "regex"});
  for (const auto& shape : {regex, shape_}) {
    const RequestId id =
        path_.Generate(NewCaller(), {.prompt = Chat(), .shape = shape},
                       [this](auto piece) { pieces_.Put(std::move(piece)); });
    engine_.submitted.Take();
    path_.Deliver({{.request = id,
                    .ending = Ending::kFailed,
                    .error = InvalidArgument("too slow")}});
    EXPECT_EQ(FieldOf(pieces_.Take().status()), shape ? "regex" : "tools");
  }
}

TEST_F(ChatTest, ABudgetCountsFromWhereReasoningOpens) {
  options_.thinking_budget = 7;
  ChatPrompt chat = Chat("null");
  Answer(chat, Script(kEnd));
  ThinkingBudget budget = request_.sampling.constraint->thinking_budget.value();
  EXPECT_EQ(budget.start, "<think>");
  EXPECT_EQ(budget.max_tokens, 7);
  EXPECT_EQ(budget.closing.at(0), kEndThink);
  chat.kwargs = JsonOf(R"({"open": true})");
  Answer(chat, Script(kEnd));
  EXPECT_EQ(request_.sampling.constraint->thinking_budget->start, "");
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
