#include "scheduler/api/openai/requests.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "common/step/sampling_limits.h"
#include "common/text.h"

namespace quire::scheduler::openai {
namespace {

constexpr size_t kMaxPrompts = 1024;
// OpenAI's default for a text. A chat has none.
constexpr int32_t kDefaultTextTokens = 16;
constexpr size_t kMaxQuotedBytes = 200;

bool IsSet(BodyFields& body, std::string_view name) {
  return body.Get<bool>(name).value_or(false);
}

// The field, unless it is neither null nor an object.
const Json& ReadObject(BodyFields& body, std::string_view name) {
  const Json& value = body[name];
  if (!value.is_null() && value.object() == nullptr) {
    body.RefuseType(value, name, "an object");
  }
  return value;
}

std::vector<LogitBias> ReadLogitBias(BodyFields& body) {
  std::vector<LogitBias> biases;
  const Json::Object* entries = ReadObject(body, "logit_bias").object();
  if (entries == nullptr) return biases;
  for (const auto& [key, value] : *entries) {
    const std::optional<TokenId> token = ParseNumber<TokenId>(key);
    if (!token) body.Refuse("logit_bias", "must have token ids for keys");
    const auto bias = body.Convert<float>(
        value, fmt::format("logit_bias[{}]", token.value_or(0)));
    if (!body.status().ok()) break;
    if (bias) biases.push_back({.token = *token, .bias = *bias});
  }
  return biases;
}

std::vector<std::string> ReadStop(BodyFields& body) {
  const Json& stop = body["stop"];
  if (stop.string() == nullptr) {
    return body.ConvertList<std::string>(stop, "stop");
  }
  if (stop.string()->empty()) return {};
  return {*stop.string()};
}

SamplingOptions ReadSampling(BodyFields& body) {
  return {
      .max_tokens = body.Get<int32_t>("max_tokens"),
      .temperature = body.Get<float>("temperature"),
      .do_sample = body.Get<bool>("do_sample"),
      .seed = body.Get<int64_t>("seed"),
      .top_k = body.Get<int32_t>("top_k"),
      .top_p = body.Get<float>("top_p"),
      .min_p = body.Get<float>("min_p"),
      .repetition_penalty = body.Get<float>("repetition_penalty"),
      .presence_penalty = body.Get<float>("presence_penalty"),
      .frequency_penalty = body.Get<float>("frequency_penalty"),
      .logit_bias = ReadLogitBias(body),
      .n = body.Get<int32_t>("n"),
      .min_tokens = body.Get<int32_t>("min_tokens"),
      .stop = ReadStop(body),
      .stop_token_ids =
          body.ConvertList<TokenId>(body["stop_token_ids"], "stop_token_ids"),
      .ignore_eos = IsSet(body, "ignore_eos"),
      .skip_special_tokens =
          body.Get<bool>("skip_special_tokens").value_or(true),
      .include_stop_str_in_output = IsSet(body, "include_stop_str_in_output")};
}

ReplyFormat ReadFormat(BodyFields& body) {
  const Json& options = ReadObject(body, "stream_options");
  const auto stream_option = [&](std::string_view key) {
    return body
        .Convert<bool>(options[key], fmt::format("stream_options.{}", key))
        .value_or(false);
  };
  return {.stream = IsSet(body, "stream"),
          .echo = IsSet(body, "echo"),
          .token_ids = IsSet(body, "return_token_ids"),
          .tokens_as_ids = IsSet(body, "return_tokens_as_token_ids"),
          .final_usage = stream_option("include_usage"),
          .continuous_usage = stream_option("continuous_usage_stats")};
}

// What texts and chats share.
CompletionRequest ReadCompletion(BodyFields& body, Endpoint endpoint) {
  body.Select(endpoint);
  const ReplyFormat format = ReadFormat(body);
  CompletionRequest request = {
      .settings =
          {.sampling = ReadSampling(body),
           .stream = format.stream,
           .add_special_tokens = body.Get<bool>("add_special_tokens"),
           .priority = body.Get<int32_t>("priority").value_or(0),
           .cache_salt = body.Get<std::string>("cache_salt").value_or(""),
           .session_id = body.Get<std::string>("session_id").value_or(""),
           .echo = format.echo,
           .return_prompt_ids = format.token_ids || format.continuous_usage},
      .format = format};
  const SamplingOptions& sampling = request.settings.sampling;
  const int32_t best_of = body.Get<int32_t>("best_of").value_or(1);
  if (best_of != 1 && best_of != sampling.n) {
    body.Refuse("best_of", "is not supported except as 1 or n");
  }
  if (const auto most = body.Get<int32_t>("max_completion_tokens")) {
    if (*most < 1) body.Refuse("max_completion_tokens", "must be 1 or more");
    request.settings.sampling.max_tokens = most;
  }
  return request;
}

Prompt ReadPrompt(BodyFields& body, const Json& prompt, std::string_view name) {
  if (prompt.string() != nullptr) return *prompt.string();
  if (prompt.array() == nullptr) {
    body.RefuseType(prompt, name, "a string or a list of token ids");
  }
  return body.ConvertList<TokenId>(prompt, name);
}

std::vector<Prompt> ReadPrompts(BodyFields& body) {
  const Json& field = body["prompt"];
  const Json::Array* list = field.array();
  std::vector<Prompt> prompts;
  if (list == nullptr || list->empty() ||
      (list->front().string() == nullptr && list->front().array() == nullptr)) {
    prompts.push_back(ReadPrompt(body, field, "prompt"));
  } else if (list->size() > kMaxPrompts) {
    body.Refuse("prompt", fmt::format("has {} prompts; the limit is {}",
                                      list->size(), kMaxPrompts));
  } else {
    for (const Json& prompt : *list) {
      prompts.push_back(
          ReadPrompt(body, prompt, fmt::format("prompt[{}]", prompts.size())));
    }
  }
  return prompts;
}

// Those that the model should be told of, as JSON text, or empty.
std::string ReadTools(BodyFields& body) {
  const Json& tools = body["tools"];
  const Json& choice = body["tool_choice"];
  const std::string mode = choice.string() != nullptr ? *choice.string() : "";
  if (!choice.is_null() && mode != "auto" && mode != "none") {
    body.Refuse("tool_choice",
                "is not supported except as \"auto\" or \"none\": output "
                "cannot be constrained");
  }
  if (tools.array() == nullptr) {
    if (!tools.is_null()) body.RefuseType(tools, "tools", "a list");
    return "";
  }
  // A model that saw them might write a call all the same.
  if (mode == "none" || tools.array()->empty()) return "";
  return tools.Dump();
}

ChatPrompt ReadChat(BodyFields& body) {
  const Json& messages = body["messages"];
  if (messages.array() == nullptr) {
    body.RefuseType(messages, "messages", "a list");
  }
  const Json& kwargs = ReadObject(body, "chat_template_kwargs");
  return {
      .messages = messages.Dump(),
      .tools = ReadTools(body),
      .kwargs = kwargs.is_null() ? "" : kwargs.Dump(),
      .add_generation_prompt = body.Get<bool>("add_generation_prompt"),
      .continue_final_message = IsSet(body, "continue_final_message"),
      .parse_tool_calls = body.Get<bool>("parse_tool_calls").value_or(true)};
}

std::optional<int32_t> ReadChatLogprobs(BodyFields& body) {
  const bool wanted = IsSet(body, "logprobs");
  const int32_t top = body.Get<int32_t>("top_logprobs").value_or(0);
  if (top < 0 || top > kMaxTopLogprobs) {
    body.Refuse("top_logprobs", fmt::format("is {}; it must be from 0 to {}",
                                            top, kMaxTopLogprobs));
  }
  if (wanted) return top;
  if (top > 0) body.Refuse("top_logprobs", "needs logprobs to be true");
  return std::nullopt;
}

}  // namespace

CompletionRequest ReadTextCompletion(BodyFields& body) {
  CompletionRequest request = ReadCompletion(body, Endpoint::kText);
  request.prompts = ReadPrompts(body);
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
  request.prompts.emplace_back(ReadChat(body));
  request.settings.sampling.logprobs = ReadChatLogprobs(body);
  ReplyFormat& format = request.format;
  if (format.echo) body.Refuse("echo", "is not supported in a chat");
  format.chat = true;
  format.logprobs = request.settings.sampling.logprobs.has_value();
  format.first_tool_call_only =
      !body.Get<bool>("parallel_tool_calls").value_or(true);
  return request;
}

TokenizeRequest ReadTokenize(BodyFields& body) {
  body.Select(Endpoint::kTokenize);
  TokenizeRequest request = {.add_special_tokens =
                                 body.Get<bool>("add_special_tokens")};
  std::optional<std::string> text = body.Get<std::string>("prompt");
  if (text.has_value() != body["messages"].is_null()) {
    body.Refuse("prompt", "or messages is required, and not both");
  } else if (text) {
    request.prompt = *std::move(text);
  } else {
    request.prompt = ReadChat(body);
  }
  return request;
}

DetokenizeRequest ReadDetokenize(BodyFields& body) {
  body.Select(Endpoint::kDetokenize);
  const Json& tokens = body["tokens"];
  if (tokens.is_null()) body.RefuseType(tokens, "tokens", "a list");
  return {.tokens = body.ConvertList<TokenId>(tokens, "tokens"),
          .skip_special_tokens = IsSet(body, "skip_special_tokens")};
}

absl::Status CheckModel(std::string_view asked, std::string_view served) {
  if (asked.empty() || asked == served) return absl::OkStatus();
  const absl::Status error =
      NotFound("model '{}' does not exist: this server has '{}'",
               asked.substr(0, kMaxQuotedBytes), served);
  return WithReason(WithField(error, "model"), reason::kModelNotFound);
}

}  // namespace quire::scheduler::openai
