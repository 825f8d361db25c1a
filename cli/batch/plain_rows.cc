#include "cli/batch/plain_rows.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "cli/client/request_flags.h"
#include "common/status.h"

namespace quire::cli {
namespace {

// Empty for a value that is not a list.
const Json::Array& ElementsOf(const Json& list) {
  static const auto* const empty = new Json::Array();
  return list.array() != nullptr ? *list.array() : *empty;
}

double NumberOrZero(const Json& value) {
  if (value.integer() != nullptr) return static_cast<double>(*value.integer());
  return value.real() != nullptr ? *value.real() : 0;
}

// How many alternatives a line asks for at each token, or null for no logprobs.
Json LogprobCountOf(const Json& line) {
  const Json& wanted = line["logprobs"];
  if (wanted.boolean() == nullptr) return wanted;
  if (!*wanted.boolean()) return nullptr;
  return line["top_logprobs"].is_null() ? Json(0) : line["top_logprobs"];
}

void AddChoice(const Json& choice, Json& fields) {
  const auto copy = [&fields](const Json& from, std::string_view name) {
    if (!from[name].is_null()) fields.Set(name, from[name]);
  };
  const Json& message = choice["message"];
  const Json& text = message.is_null() ? choice["text"] : message["content"];
  fields.Set("text", text.is_null() ? Json("") : text);
  copy(message, "reasoning_content");
  copy(message, "tool_calls");
  if (const Json& logprobs = choice["logprobs"]; !logprobs.is_null()) {
    fields.Set("logprobs", logprobs["content"]);
  }
  copy(choice, "finish_reason");
  copy(choice, "token_ids");
}

}  // namespace

absl::Status CheckPlainLine(const Json& line) {
  if (line.object() == nullptr) {
    return InvalidArgument("a request must be an object");
  }
  const bool is_chat = !line["messages"].is_null();
  if (is_chat != line["prompt"].is_null()) {
    return InvalidArgument(R"(a request needs "prompt" or "messages"{})",
                           is_chat ? ", and not both" : "");
  }
  const Json::Array& list = ElementsOf(line["prompt"]);
  if (list.size() > 1 && (list[0].string() || list[0].array())) {
    return InvalidArgument(
        "prompt is a list of {}; give each a line of its own", list.size());
  }
  for (const char* name : {"echo", "return_tokens_as_token_ids"}) {
    if (line[name].Dump() != "true") continue;
    return InvalidArgument("{} needs a line in OpenAI's batch format", name);
  }
  return absl::OkStatus();
}

const std::string* PromptTextOf(const Json& line) {
  const Json::Array& list = ElementsOf(line["prompt"]);
  return (list.size() == 1 ? list[0] : line["prompt"]).string();
}

void FitLogprobsToRoute(Json& body) {
  const Json count = LogprobCountOf(body);
  if (body["messages"].is_null()) {
    body.Set("logprobs", count);
    if (!count.is_null()) body.Remove("top_logprobs");
  } else if (count.integer() || count.real()) {
    body.Set("logprobs", true);
    body.Set("top_logprobs", count);
  }
}

void SetDefaultLength(const Json& body, Json& defaults) {
  if (!defaults["max_tokens"].is_null()) return;
  const double length = std::max({NumberOrZero(body["min_tokens"]),
                                  NumberOrZero(body["min_new_tokens"]),
                                  NumberOrZero(defaults["min_tokens"])});
  defaults.Set("max_tokens", static_cast<int32_t>(std::clamp<double>(
                                 length, kDefaultMaxTokens, INT32_MAX)));
}

void AddPlainAnswer(const v1::CallRouteResponse& reply, Json& row) {
  const Json body = Json::Parse(reply.body(), "").value_or(Json());
  const Json::Array& choices = ElementsOf(body["choices"]);
  Json::Array flat;
  for (const Json& choice : choices) {
    AddChoice(choice, choices.size() == 1 ? row : flat.emplace_back());
  }
  if (!flat.empty()) row.Set("choices", std::move(flat));
  row.Set("prompt_tokens", reply.usage().prompt_tokens());
  row.Set("completion_tokens", reply.usage().completion_tokens());
}

}  // namespace quire::cli
