#include "scheduler/api/openai/requests.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "common/step/sampling_params.h"
#include "scheduler/api/dialect/settings.h"
#include "scheduler/api/dialect/shape.h"
#include "scheduler/api/dialect/tool_choice.h"
#include "scheduler/api/openai/request_fields.h"

namespace quire::scheduler::openai {
namespace {

using dialect::Endpoint;

constexpr size_t kMaxPrompts = 1024;
// OpenAI's default max_tokens for a text completion. A chat has no default.
constexpr int32_t kDefaultTextTokens = 16;
constexpr std::string_view kPromptType = "a string or a list of token ids";

// `value` is that of `list`.
std::vector<TokenId> TakeIds(BodyFields& body, const JsonReader& list,
                             Json& value) {
  Json::PackedList* const packed = value.packed_list();
  return packed != nullptr ? std::move(packed->integers)
                           : body.GetList<TokenId>(list);
}

ReplyFormat ReadFormat(BodyFields& body) {
  const JsonReader options = body["stream_options"];
  body.Fail(options.CheckOptionalObject());
  const auto stream_option = [&](std::string_view key) {
    return body.Get<bool>(options[key]).value_or(false);
  };
  return {.stream = body.IsSet("stream"),
          .echo = body.IsSet("echo"),
          .token_ids = body.IsSet("return_token_ids"),
          .tokens_as_ids = body.IsSet("return_tokens_as_token_ids"),
          .final_usage = stream_option("include_usage"),
          .continuous_usage = stream_option("continuous_usage_stats")};
}

// Reads the fields that text completions and chats share.
CompletionRequest ReadCompletion(BodyFields& body, Endpoint endpoint) {
  body.Select(Fields(), endpoint);
  const ReplyFormat format = ReadFormat(body);
  CompletionRequest request = {.settings = dialect::ReadSettings(body),
                               .format = format};
  request.settings.echo = format.echo;
  request.settings.return_prompt_ids =
      format.token_ids || format.continuous_usage;
  const SamplingOptions& sampling = request.settings.sampling;
  const int32_t best_of = body.Get<int32_t>("best_of").value_or(1);
  if (best_of != 1 && best_of != sampling.n) {
    body.Refuse("best_of", "is not supported except as 1 or n");
  }
  if (const JsonReader limit = body["max_completion_tokens"];
      !limit.missing()) {
    request.settings.sampling.max_tokens = body.Check(limit.AsInRange(1));
  }
  return request;
}

// `value` is that of `prompt`.
Prompt TakePrompt(BodyFields& body, const JsonReader& prompt, Json& value) {
  if (std::string* text = value.string()) return std::move(*text);
  if (!prompt.is_array() && value.packed_list() == nullptr) {
    body.Fail(prompt.WrongType(kPromptType));
  }
  return TakeIds(body, prompt, value);
}

std::vector<Prompt> TakePrompts(BodyFields& body) {
  body.Require("prompt", kPromptType);
  Json value = body.Take("prompt");
  const JsonReader field = JsonReader::OfRequest(value, "prompt");
  const bool is_several = field.is_array() && field.size() > 0 &&
                          (field.At(0).is_string() || field.At(0).is_array() ||
                           field.At(0).value().packed_list() != nullptr);
  std::vector<Prompt> prompts;
  if (!is_several) {
    prompts.push_back(TakePrompt(body, field, value));
  } else if (field.size() > kMaxPrompts) {
    body.Refuse("prompt", fmt::format("has {} prompts; the limit is {}",
                                      field.size(), kMaxPrompts));
  } else {
    for (size_t i = 0; i < field.size(); ++i) {
      prompts.push_back(TakePrompt(body, field.At(i), (*value.array())[i]));
    }
  }
  return prompts;
}

ChatPrompt TakeChat(BodyFields& body) {
  body.Require("messages", "a list");
  body.Fail(body["messages"].CheckOptionalList());
  body.Fail(body["tools"].CheckOptionalList());
  ChatPrompt chat = dialect::TakeChatOptions(body);
  chat.messages = body.Take("messages");
  chat.tools = body.Take("tools");
  chat.tool_choice = dialect::ReadToolChoice(body);
  return chat;
}

std::optional<int32_t> ReadChatLogprobs(BodyFields& body) {
  const bool wanted = body.IsSet("logprobs");
  const std::optional<int32_t> top = body.Check(
      body["top_logprobs"].AsInRange(0, kMaxTopLogprobs, /*fallback=*/0));
  if (wanted) return top;
  if (top > 0) body.Refuse("top_logprobs", "needs logprobs to be true");
  return std::nullopt;
}

}  // namespace

CompletionRequest ReadTextCompletion(BodyFields& body) {
  CompletionRequest request = ReadCompletion(body, Endpoint::kText);
  request.prompts = TakePrompts(body);
  if (request.prompts.size() > 1 && !request.settings.session_id.empty()) {
    body.Refuse("session_id", "goes with a single prompt");
  }
  SamplingOptions& sampling = request.settings.sampling;
  if (!sampling.max_tokens && !body.unlimited_length()) {
    sampling.max_tokens =
        std::max(kDefaultTextTokens, sampling.min_tokens.value_or(0));
  }
  sampling.logprobs = body.Get<int32_t>("logprobs");
  if (request.format.echo) sampling.prompt_logprobs = sampling.logprobs;
  request.format.logprobs = sampling.logprobs.has_value();
  sampling.text_offsets = request.format.logprobs;
  return request;
}

CompletionRequest ReadChatCompletion(BodyFields& body) {
  CompletionRequest request = ReadCompletion(body, Endpoint::kChat);
  request.prompts.emplace_back(TakeChat(body));
  request.settings.sampling.logprobs = ReadChatLogprobs(body);
  ReplyFormat& format = request.format;
  if (format.echo) body.Refuse("echo", "is not supported in a chat");
  format.chat = true;
  format.logprobs = request.settings.sampling.logprobs.has_value();
  format.reasoning = body.Get<bool>("include_reasoning").value_or(true);
  return request;
}

TokenizeRequest ReadTokenize(BodyFields& body) {
  body.Select(Fields(), Endpoint::kTokenize);
  TokenizeRequest request = {.add_special_tokens =
                                 body.Get<bool>("add_special_tokens")};
  std::optional<std::string> text = body.Get<std::string>("prompt");
  if (text.has_value() != body["messages"].missing()) {
    body.Refuse("prompt", "or messages is required, and not both");
  } else if (text) {
    request.prompt = *std::move(text);
  } else {
    ChatPrompt chat = TakeChat(body);
    chat.answer_schema = AnswerSchemaOf(dialect::TakeShape(body, std::nullopt));
    request.prompt = std::move(chat);
  }
  return request;
}

DetokenizeRequest ReadDetokenize(BodyFields& body) {
  body.Select(Fields(), Endpoint::kDetokenize);
  body.Require("tokens", "a list");
  Json tokens = body.Take("tokens");
  return {
      .tokens = TakeIds(body, JsonReader::OfRequest(tokens, "tokens"), tokens),
      .skip_special_tokens = body.IsSet("skip_special_tokens")};
}

}  // namespace quire::scheduler::openai
