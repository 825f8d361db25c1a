#include "scheduler/api/responses/request.h"

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "common/step/sampling_params.h"
#include "scheduler/api/dialect/json_writer.h"
#include "scheduler/api/dialect/settings.h"
#include "scheduler/api/dialect/shape.h"
#include "scheduler/api/dialect/tool_choice.h"
#include "scheduler/api/openai/request_fields.h"
#include "scheduler/api/responses/input.h"

namespace quire::scheduler::responses {
namespace {

using dialect::Alias;
using dialect::Ignored;
using dialect::Label;
using dialect::Refused;
using dialect::Served;

constexpr std::string_view kSendItems =
    "nothing is stored, so send the earlier items in input";

// A field that is absent here is treated as in a chat completion.
constexpr auto kFields = std::to_array<dialect::Field>({
    Served("include"),
    Served("input"),
    Served("instructions"),
    Served("metadata"),
    Served("reasoning"),
    Served("reasoning.effort"),
    Served("reasoning.generate_summary"),
    Served("reasoning.summary"),
    Served("text"),
    Served("text.format"),
    Alias("max_output_tokens", "max_tokens"),
    Label("client_metadata"),
    // These are hints, which agents send to any server.
    Ignored("prompt_cache_options"),
    Ignored("prompt_cache_retention"),
    Ignored("stream_options"),
    Refused("background", "false", "nothing is stored"),
    Refused("context_management", "[]", "shorten the input yourself"),
    Refused("conversation", "", kSendItems),
    Refused("previous_response_id", "", kSendItems),
    Refused("prompt", "", "no prompt is stored, so use instructions"),
    Refused("reasoning.mode", R"("standard")"),

    // A chat completion's.
    Alias("max_completion_tokens", "max_tokens", "-1"),
    Refused("best_of", "1"),
    Refused("echo", "false"),
    Refused("include_reasoning", "true"),
    Refused("logprobs", "false", "use top_logprobs"),
    Refused("messages", "", "use input"),
    Refused("return_token_ids", "false"),
    Refused("return_tokens_as_token_ids", "false"),
});

std::string WriteEcho(BodyFields& body) {
  struct Echoed {
    std::string_view name;
    std::string_view fallback = "null";
    std::string_view served = name;
  };
  static constexpr Echoed kEchoed[] = {
      {"instructions"},
      {"max_output_tokens", "null", "max_tokens"},
      {"metadata", "{}"},
      {"parallel_tool_calls", "true"},
      {"reasoning", R"({"effort":null,"summary":null})"},
      {"temperature"},
      {"text", R"({"format":{"type":"text"}})"},
      {"tool_choice", R"("auto")"},
      {"tools", "[]"},
      {"top_logprobs", "0"},
      {"top_p"}};
  std::string echo;
  dialect::JsonWriter json(echo);
  for (const auto& [name, fallback, served] : kEchoed) {
    const JsonReader field = body[served];
    if (!body.MayCopy(field)) break;
    json.Key(name);
    field.missing() ? json.Raw(fallback) : json.Tree(field.value());
  }
  return echo;
}

std::optional<OutputShape> ReadShape(BodyFields& body) {
  body.Fail(body["text"].CheckOptionalObject());
  const JsonReader format = body["text"]["format"];
  if (format.missing()) return std::nullopt;
  body.Fail(format.CheckOptionalObject());
  const std::string_view type = RequiredText(body, format["type"]);
  if (type == "json_object") return dialect::AnyObjectShape("text.format");
  if (type == "json_schema" && body.MayCopy(format)) {
    return dialect::SchemaShape(body, format["schema"].value(),
                                "text.format.schema");
  }
  if (type != "text") {
    RefuseWord(body, format["type"],
               R"(and must be "text", "json_schema" or "json_object")");
  }
  dialect::DropDefaultShape(body);
  return std::nullopt;
}

void ReadReasoning(BodyFields& body, ResponseRequest& request) {
  const JsonReader reasoning = body["reasoning"];
  body.Fail(reasoning.CheckOptionalObject());
  if (auto effort = body.Get<std::string>(reasoning["effort"])) {
    request.chat.reasoning_effort = *std::move(effort);
    request.paths.Add("reasoning_effort", "reasoning.effort");
  }
  request.format.summary =
      TextOr(body, reasoning["summary"],
             TextOr(body, reasoning["generate_summary"], "none")) != "none";
}

// Whatever else can be included belongs to a hosted tool or an image.
void ReadIncluded(BodyFields& body, ResponseRequest& request) {
  ResponseFormat& format = request.format;
  for (const std::string& name : body.GetList<std::string>(body["include"])) {
    format.encrypted_content |= name == "reasoning.encrypted_content";
    format.logprobs |= name == "message.output_text.logprobs";
  }
  const std::optional<int32_t> top = body.Check(
      body["top_logprobs"].AsInRange(0, kMaxTopLogprobs, /*fallback=*/0));
  format.logprobs |= top > 0;
  if (!format.logprobs) return;
  request.settings.sampling.logprobs = top;
  // A message would be given the tokens of the calls around it.
  if (!request.chat.tools.is_null()) {
    body.Refuse(top > 0 ? "top_logprobs" : "include",
                "asks for logprobs, which are not supported with tools: use "
                "/v1/chat/completions");
  }
}

void ReadChat(BodyFields& body, ResponseRequest& request) {
  ChatPrompt& chat = request.chat;
  chat = dialect::TakeChatOptions(body);
  ToolReader tools(body, request.paths, request.format.tools);
  tools.Add(body["tools"], "tools");
  chat.messages = ReadMessages(body, tools, request.paths);
  chat.tools = std::move(tools).Take();
  chat.tool_choice = dialect::ReadToolChoice(body, ReadChosenName);
}

}  // namespace

ResponseRequest ReadRequest(BodyFields& body) {
  static const dialect::FieldTable table(kFields, &openai::Fields());
  body.Select(table, dialect::Endpoint::kChat);
  ResponseRequest request = {.settings =
                                 dialect::ReadSettings(body, ReadShape(body))};
  if (request.settings.sampling.n.value_or(1) != 1) {
    body.Refuse("n", "is not supported except as 1");
  }
  body.Fail(body["metadata"].CheckOptionalObject());

  ClientPaths& paths = request.paths;
  paths.Add("messages", "input");
  paths.Add("prompt", "input");
  if (body["max_tokens"].missing())
    paths.Add("max_tokens", "max_output_tokens");
  for (const auto& [given, served] : body.aliases()) {
    paths.Add(std::string(served), std::string(given));
  }

  ReadChat(body, request);
  ReadReasoning(body, request);
  ReadIncluded(body, request);
  request.format.echo = WriteEcho(body);
  return request;
}

}  // namespace quire::scheduler::responses
