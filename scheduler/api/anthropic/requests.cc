#include "scheduler/api/anthropic/requests.h"

#include <array>
#include <optional>
#include <string>
#include <utility>

#include "scheduler/api/anthropic/history.h"
#include "scheduler/api/anthropic/tools.h"
#include "scheduler/api/anthropic/values.h"
#include "scheduler/api/dialect/reading.h"
#include "scheduler/api/dialect/settings.h"
#include "scheduler/api/dialect/shape.h"

namespace quire::scheduler::anthropic {
namespace {

using dialect::Alias;
using dialect::BodyFields;
using dialect::kMessages;
using dialect::Label;
using dialect::Refused;
using dialect::Served;

constexpr std::string_view kNoState = "the server keeps no conversations";

// Refuses a summary. The other edits only save tokens, and agents send them on
// every turn.
void CheckContextEdits(BodyFields& body) {
  const JsonReader edits = body["context_management"]["edits"];
  body.Fail(edits.CheckOptionalList());
  for (size_t i = 0; i < edits.size() && body.status().ok(); ++i) {
    if (!dialect::RequiredText(body, edits.At(i)["type"])
             .starts_with("clear_")) {
      RefuseType(body, edits.At(i), "the client must compact its history");
    }
  }
  if (edits.size() > 0) body.Ignore("context_management");
}

// A field that is absent here has no effect, and is reported as ignored.
constexpr auto kFields = std::to_array<dialect::Field>({
    Served("context_management", kMessages),
    Served("max_tokens"),
    Served("messages", kMessages),
    Served("model", kMessages),
    Served("output_config", kMessages),
    Served("output_config.effort", kMessages),
    Served("output_config.format", kMessages),
    Served("output_format", kMessages),
    Alias("stop_sequences", "stop", "[]"),
    Served("stream"),
    Served("system", kMessages),
    Served("temperature"),
    Served("thinking", kMessages),
    Served("thinking.budget_tokens", kMessages),
    Served("thinking.display", kMessages),
    Served("thinking.type", kMessages),
    Served("tool_choice", kMessages),
    Served("tools", kMessages),
    // Some clients send -1 to leave these unset.
    Served("top_k", dialect::kChat, "-1"),
    Served("top_p", dialect::kChat, "-1"),
    // The prefix cache needs no markers, and there is one tier of service.
    Label("cache_control"),
    Label("metadata"),
    Label("service_tier"),
    Refused("compaction", "", "the client must compact its history"),
    Refused("container", "", "the server runs no code"),
    Refused("mcp_servers", "[]", "the client must run its tools"),
    Refused("resumption", R"({"type":"disabled"})", kNoState),
    Refused("thread", "", kNoState),

    // Extensions, as in a chat completion.
    Served("cache_salt"),
    Served("chat_template_kwargs", kMessages),
    Served("frequency_penalty"),
    Served("ignore_eos"),
    Served("min_p"),
    Served("min_tokens"),
    Served("presence_penalty"),
    Served("priority"),
    Served("reasoning_effort", kMessages),
    Served("repetition_penalty"),
    Served("seed", dialect::kChat, "-1"),
    Served("session_id"),
    Served("stop", dialect::kChat, "[]"),
    Served("structured_outputs", kMessages, "{}"),
    Served("structured_outputs.choice", kMessages),
    Served("structured_outputs.grammar", kMessages),
    Served("structured_outputs.json", kMessages),
    Served("structured_outputs.json_object", kMessages),
    Served("structured_outputs.regex", kMessages),
    Served("thinking_budget", dialect::kChat, "-1"),
    Refused("kv_transfer_params", "{}"),
});

std::optional<OutputShape> ReadShape(BodyFields& body) {
  // The beta had the format at the top of the body.
  const bool is_beta = !body["output_format"].missing();
  const JsonReader stable = body["output_config"]["format"];
  if (is_beta && !stable.missing()) {
    body.Refuse("output_format", "cannot go with output_config.format");
  }
  const JsonReader format = is_beta ? body["output_format"] : stable;
  if (format.missing()) return std::nullopt;
  body.Fail(format.CheckOptionalObject());
  ReadWord(body, format["type"], {"json_schema"});
  if (!body.MayCopy(format)) return std::nullopt;
  return dialect::SchemaShape(
      body, format["schema"].value(),
      is_beta ? "output_format.schema" : "output_config.format.schema");
}

// Without `thinking`, the chat template decides whether the model thinks.
void ReadThinking(BodyFields& body, MessagesRequest& request) {
  const JsonReader thinking = body["thinking"];
  if (thinking.missing()) return;
  body.Fail(thinking.CheckOptionalObject());
  const std::string_view type =
      ReadWord(body, thinking["type"],
               {"enabled", "adaptive", "disabled", "between_tools"});
  if (type == "disabled" || type == "between_tools") {
    request.chat.reasoning_effort = "none";
    return;
  }
  request.chat.enable_thinking = true;
  request.omit_thinking =
      body.Get<std::string>(thinking["display"]) == "omitted";
  if (type != "enabled") return;
  request.settings.sampling.thinking_budget =
      body.Check(thinking["budget_tokens"].AsInRange(0));
  request.paths.Add("thinking_budget", "thinking.budget_tokens");
}

}  // namespace

MessagesRequest ReadMessagesRequest(BodyFields& body,
                                    dialect::Endpoint endpoint) {
  static const dialect::FieldTable table(kFields);
  body.Select(table, endpoint);
  if (endpoint == dialect::Endpoint::kChat) {
    body.Require("max_tokens", "an integer");
  }
  CheckContextEdits(body);
  body.Fail(body["output_config"].CheckOptionalObject());

  MessagesRequest request = {
      .chat = dialect::TakeChatOptions(body),
      .settings = dialect::ReadSettings(body, ReadShape(body))};
  // A `max_tokens` of 0 fills the prefix cache. RequestPath takes it with echo.
  request.settings.echo = request.settings.sampling.max_tokens == 0;
  History history = ReadHistory(body, request.paths);
  ChatPrompt& chat = request.chat;
  chat.messages = std::move(history.messages);
  chat.continue_final_message = history.ends_in_prefill;
  chat.tool_choice = ReadToolChoice(body);
  for (const std::string& name : chat.tool_choice.names) {
    history.tool_changes.emplace(name, true);
  }
  chat.tools = ReadTools(body, history.tool_changes, request.paths);
  std::string effort =
      history.effort.empty()
          ? body.Get<std::string>(body["output_config"]["effort"]).value_or("")
          : std::move(history.effort);
  if (!effort.empty()) {
    chat.reasoning_effort = std::move(effort);
    request.paths.Add("reasoning_effort", "output_config.effort");
  }
  ReadThinking(body, request);
  request.paths.Add("continue_final_message", "prefill");
  return request;
}

}  // namespace quire::scheduler::anthropic
