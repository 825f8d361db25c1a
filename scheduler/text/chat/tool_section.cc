#include "scheduler/text/chat/tool_section.h"

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/text/chat/call_writer.h"
#include "scheduler/text/jinja/template.h"

namespace quire::scheduler {
namespace {

// These words were chosen by trial on SmolLM2-1.7B-Instruct. Without the last
// sentence it calls a function even in reply to a greeting. Given a result in
// tags, or with no advice, it often repeats the call.
constexpr std::string_view kBeforeTools =
    "You can call these functions:\n<tools>\n";
constexpr std::string_view kBeforeExample =
    "</tools>\n\nWhen a function helps with the request, call it instead of "
    "guessing. A call has exactly this format:\n";
constexpr std::string_view kAfterExample =
    "\n\nOnce you have the results that you need, or if no function helps, "
    "answer in plain words.";
constexpr std::string_view kAfterResults = "Use this result to continue.";

// Jinja spaces JSON as models saw it in training, and is metered.
absl::StatusOr<std::string> ListTools(const Json& tools, WorkMeter& meter) {
  static const auto* const list = new jinja::Template(*jinja::Template::Compile(
      "{% for tool in tools %}{% set f = tool.function or tool %}"
      "{{ {'name': f.name or '', 'description': f.description or '',"
      " 'parameters': f.parameters or {} } | tojson }}\n{% endfor %}"));
  const std::array<jinja::Variable, 1> variables = {{{"tools", &tools}}};
  return list->Render(variables, {.meter = &meter});
}

std::string ExampleCall(const ToolFormat& format) {
  Json call = Json::Object{{"name", "tool_name"}};
  call.Set("arguments", format.arguments.kind == ArgumentSyntax::Kind::kJson
                            ? Json(R"({"parameter": "value"})")
                            : Json(Json::Object{{"parameter", "value"}}));
  return WriteCalls(format, {&call, 1}).text;
}

}  // namespace

absl::Status AddToolSection(const Json& tools, const ToolFormat& format,
                            Conversation& conversation, MemoryCharge& charge) {
  const absl::StatusOr<std::string> list = ListTools(tools, charge.meter());
  QUIRE_RETURN_IF_ERROR(charge.meter().Check());
  QUIRE_RETURN_IF_ERROR(
      WithField(WithContext(list.status(), "tools"), "tools"));
  if (!conversation.front().IsInstruction()) {
    QUIRE_RETURN_IF_ERROR(
        charge.Add(conversation.size() * sizeof(ChatMessage)));
    conversation.insert(conversation.begin(),
                        {.json = Json::Object{{"role", "system"}}});
  }
  ChatMessage& system = conversation.front();
  // The list, and the content, which may double as it grows.
  QUIRE_RETURN_IF_ERROR(
      charge.Add(4 * list->size() + 2 * ContentOf(system.json).size()));
  system.Append("\n\n", kBeforeTools);
  system.Append("", *list, {{{0, list->size()}}});
  system.Append("", kBeforeExample);
  system.Append("", ExampleCall(format));
  system.Append("", kAfterExample);
  return absl::OkStatus();
}

bool MoveCallsIntoContent(const ToolFormat& format, ChatMessage& message) {
  if (CallsOf(message.json).empty()) return false;
  const GuardedText calls = WriteCalls(format, CallsOf(message.json));
  message.json.Remove("tool_calls");
  message.Append("\n", calls.text, calls.guarded);
  return true;
}

void ReportResultAsUser(ChatMessage& message, bool last) {
  const std::string* name = message.json["name"].string();
  std::string text = name != nullptr ? "The function " + *name : "The function";
  text.append(" returned: ").append(ContentOf(message.json));
  message.json.Remove("name");
  message.json.Set("role", "user");
  message.json.Set("content", std::move(text));
  message.GuardContent();
  if (last) message.Append("\n\n", kAfterResults);
}

}  // namespace quire::scheduler
