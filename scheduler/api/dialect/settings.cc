#include "scheduler/api/dialect/settings.h"

#include <cstdint>
#include <string>
#include <utility>

#include "common/step/sampling_params.h"
#include "common/text.h"
#include "scheduler/api/dialect/shape.h"
#include "scheduler/api/sampling_options.h"

namespace quire::scheduler::dialect {
namespace {

// Each prompt of a list gets a copy of the settings, so theirs are bounded
// here.
JsonReader BoundedField(BodyFields& body, std::string_view name, size_t limit) {
  JsonReader field = body[name];
  body.Fail(CheckCount(name, field.size(), limit));
  return field;
}

std::vector<LogitBias> ReadLogitBias(BodyFields& body) {
  const JsonReader entries = BoundedField(body, "logit_bias", kMaxLogitBiases);
  body.Fail(entries.CheckOptionalObject());
  std::vector<LogitBias> biases;
  for (size_t i = 0; i < entries.size() && body.status().ok(); ++i) {
    const std::string& key = (*entries.value().object())[i].first;
    const std::optional<TokenId> token = ParseNumber<TokenId>(key);
    if (!token) {
      body.Refuse("logit_bias", "must have token ids for keys");
    } else if (const auto bias = body.Get<float>(entries.At(i))) {
      biases.push_back({.token = *token, .bias = *bias});
    }
  }
  return biases;
}

std::vector<std::string> ReadStop(BodyFields& body) {
  const JsonReader stop = BoundedField(body, "stop", kMaxStopStrings);
  std::vector<std::string> stops;
  if (!stop.is_string()) {
    stops = body.GetList<std::string>(stop);
  } else if (auto single = body.Get<std::string>(stop);
             single && !single->empty()) {
    stops.push_back(*std::move(single));
  }
  body.Fail(CheckStopStrings("stop", stops));
  return stops;
}

std::optional<std::vector<TokenId>> ReadAllowedTokenIds(BodyFields& body) {
  const JsonReader ids = body["allowed_token_ids"];
  if (ids.missing()) return std::nullopt;
  return body.GetList<TokenId>(ids);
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
      .stop_token_ids = body.GetList<TokenId>(
          BoundedField(body, "stop_token_ids", kMaxStopTokenIds)),
      .ignore_eos = body.IsSet("ignore_eos"),
      .skip_special_tokens =
          body.Get<bool>("skip_special_tokens").value_or(true),
      .include_stop_str_in_output = body.IsSet("include_stop_str_in_output"),
      .allowed_token_ids = ReadAllowedTokenIds(body),
      .thinking_budget = body.Get<int32_t>("thinking_budget")};
}

}  // namespace

GenerationRequest ReadSettings(BodyFields& body,
                               std::optional<OutputShape> shape) {
  auto taken = TakeShape(body, std::move(shape));
  return {.sampling = ReadSampling(body),
          .stream = body.IsSet("stream"),
          .add_special_tokens = body.Get<bool>("add_special_tokens"),
          .priority = body.Get<int32_t>("priority").value_or(0),
          .cache_salt = body.Get<std::string>("cache_salt").value_or(""),
          .session_id = body.Get<std::string>("session_id").value_or(""),
          .shape = std::move(taken)};
}

ChatPrompt TakeChatOptions(BodyFields& body) {
  body.Fail(body["chat_template_kwargs"].CheckOptionalObject());
  return {.kwargs = body.Take("chat_template_kwargs"),
          .add_generation_prompt = body.Get<bool>("add_generation_prompt"),
          .continue_final_message = body.IsSet("continue_final_message"),
          .parse_tool_calls = body.Get<bool>("parse_tool_calls").value_or(true),
          .reasoning_effort =
              body.Get<std::string>("reasoning_effort").value_or("")};
}

}  // namespace quire::scheduler::dialect
