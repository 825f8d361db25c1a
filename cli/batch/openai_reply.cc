#include "cli/batch/openai_reply.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "common/escape.h"
#include "common/utf8.h"
#include "fmt/core.h"

namespace quire::cli {
namespace {

constexpr double kMinLogprob = -9999;  // JSON has no infinity.

const char* NameOf(v1::FinishReason reason) {
  if (reason == v1::FINISH_REASON_LENGTH) return "length";
  return reason == v1::FINISH_REASON_TOOL_CALLS ? "tool_calls" : "stop";
}

double LogprobOf(double value) { return std::max(kMinLogprob, value); }

// `Scored` is TokenLogprobs or one of its alternatives.
template <typename Scored>
Json ChatToken(const Scored& token) {
  Json::Array bytes;
  for (const unsigned char byte : token.token_bytes()) bytes.emplace_back(byte);
  return Json::Object{{"token", WellFormed(token.token_bytes())},
                      {"logprob", LogprobOf(token.logprob())},
                      {"bytes", std::move(bytes)}};
}

Json ChatLogprobs(const v1::Choice& choice) {
  Json::Array content;
  for (const v1::TokenLogprobs& token : choice.logprobs()) {
    Json::Array top;
    for (const auto& other : token.top()) top.push_back(ChatToken(other));
    content.push_back(ChatToken(token));
    content.back().Set("top_logprobs", std::move(top));
  }
  return content;
}

// As OpenAI names part of a character.
std::string TextToken(const std::string& bytes) {
  if (IsUtf8(bytes)) return bytes;
  std::string name = "bytes:";
  for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
  return name;
}

Json TextLogprobs(const v1::Choice& choice) {
  Json::Array tokens, logprobs, tops;
  for (const v1::TokenLogprobs& token : choice.logprobs()) {
    Json top = Json::Object{};
    const auto add = [&top](const auto& scored) {
      const std::string name = TextToken(scored.token_bytes());
      if (top[name].is_null()) top.Set(name, LogprobOf(scored.logprob()));
    };
    for (const auto& other : token.top()) add(other);
    add(token);
    tokens.emplace_back(TextToken(token.token_bytes()));
    logprobs.emplace_back(LogprobOf(token.logprob()));
    tops.push_back(std::move(top));
  }
  return Json::Object{
      {"tokens", std::move(tokens)},
      {"token_logprobs", std::move(logprobs)},
      {"top_logprobs", std::move(tops)},
      {"text_offset", Json::Array(choice.text_offsets().begin(),
                                  choice.text_offsets().end())}};
}

void AddReasoningAndCalls(const v1::Choice& choice, Json::Object* fields) {
  if (!choice.reasoning_content().empty()) {
    fields->emplace_back("reasoning_content", choice.reasoning_content());
  }
  Json::Array calls;
  for (const v1::ToolCall& call : choice.tool_calls()) {
    calls.emplace_back(Json::Object{
        {"id", call.id()},
        {"type", "function"},
        {"function", Json::Object{{"name", call.name()},
                                  {"arguments", call.arguments()}}}});
  }
  if (!calls.empty()) fields->emplace_back("tool_calls", std::move(calls));
}

void AddEnding(const OpenAiRequest& asked, const v1::Choice& choice,
               Json::Object* fields) {
  fields->emplace_back("finish_reason", NameOf(choice.finish_reason()));
  if (!asked.return_token_ids) return;
  fields->emplace_back("token_ids", Json::Array(choice.token_ids().begin(),
                                                choice.token_ids().end()));
}

Json ChoiceOf(const OpenAiRequest& asked, const v1::Choice& choice) {
  Json::Object fields = {{"index", choice.index()}};
  Json logprobs;
  if (asked.request.has_chat()) {
    const bool only_calls =
        choice.text().empty() && !choice.tool_calls().empty();
    Json::Object message = {
        {"role", "assistant"},
        {"content", only_calls ? Json() : Json(choice.text())},
        {"refusal", nullptr}};
    AddReasoningAndCalls(choice, &message);
    fields.emplace_back("message", std::move(message));
    logprobs =
        Json::Object{{"content", ChatLogprobs(choice)}, {"refusal", nullptr}};
  } else {
    fields.emplace_back("text", choice.text());
    logprobs = TextLogprobs(choice);
  }
  const bool scored = asked.request.sampling().has_logprobs();
  fields.emplace_back("logprobs", scored ? std::move(logprobs) : Json());
  AddEnding(asked, choice, &fields);
  return fields;
}

}  // namespace

Json CompletionOf(const OpenAiRequest& asked,
                  const v1::GenerateResponse& response,
                  const std::string& model) {
  Json::Array choices;
  for (const v1::Choice& choice : response.choices()) {
    choices.push_back(ChoiceOf(asked, choice));
  }
  const bool chat = asked.request.has_chat();
  const v1::Usage& usage = response.usage();
  return Json::Object{
      {"id", (chat ? "chatcmpl-" : "cmpl-") + response.request_id()},
      {"object", chat ? "chat.completion" : "text_completion"},
      {"created", std::time(nullptr)},
      {"model", model},
      {"choices", std::move(choices)},
      {"usage",
       Json::Object{
           {"prompt_tokens", usage.prompt_tokens()},
           {"completion_tokens", usage.completion_tokens()},
           {"total_tokens", usage.prompt_tokens() + usage.completion_tokens()},
           {"prompt_tokens_details",
            Json::Object{{"cached_tokens", usage.cached_tokens()}}}}}};
}

Json::Object PlainChoiceOf(const OpenAiRequest& asked,
                           const v1::Choice& choice) {
  Json::Object fields = {{"text", choice.text()}};
  AddReasoningAndCalls(choice, &fields);
  if (asked.request.sampling().has_logprobs()) {
    fields.emplace_back("logprobs", ChatLogprobs(choice));
  }
  AddEnding(asked, choice, &fields);
  return fields;
}

}  // namespace quire::cli
