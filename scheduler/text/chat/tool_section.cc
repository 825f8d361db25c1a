#include "scheduler/text/chat/tool_section.h"

#include <array>
#include <string>
#include <string_view>
#include <utility>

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
    "\n\nOnce you have the results that you need, or if no function helps, ";
constexpr std::string_view kInWords = "answer in plain words.";
constexpr std::string_view kAfterResults = "Use this result to continue.";
// A model that wants to answer in words, and whose grammar allows only JSON or
// a call, would call again for ever.
constexpr std::string_view kInJson =
    "answer with a JSON object that follows this schema, and no tags:\n";
constexpr std::string_view kAfterResultsInJson =
    "If that is all you need, give your final answer as a JSON object.";

// Jinja spaces JSON as models saw it in training, and is metered.
const jinja::Template& Compiled(std::string_view source) {
  return *new jinja::Template(*jinja::Template::Compile(source));
}

// Appends what `program` makes of a client's `value`, guarded.
absl::Status AppendJson(const jinja::Template& program, const Json& value,
                        ChatMessage& message, MemoryCharge& charge) {
  const std::array<jinja::Variable, 1> variables = {{{"value", &value}}};
  QUIRE_ASSIGN_OR_RETURN(const std::string text,
                         program.Render(variables, {.meter = &charge.meter()}));
  // The text, and the content, which may double as it grows.
  QUIRE_RETURN_IF_ERROR(charge.Add(4 * text.size()));
  message.Append("", text, {{{0, text.size()}}});
  return absl::OkStatus();
}

std::string ExampleCall(const ToolFormat& format) {
  Json call = Json::Object{{"name", "tool_name"}};
  call.Set("arguments", format.arguments.kind == ArgumentSyntax::Kind::kJson
                            ? Json(R"({"parameter": "value"})")
                            : Json(Json::Object{{"parameter", "value"}}));
  return WriteCalls(format, {&call, 1}).text;
}

}  // namespace

absl::Status AddToolSection(const Json& tools, ToolWording wording,
                            Conversation& conversation, MemoryCharge& charge) {
  static const jinja::Template& list = Compiled(
      "{% for tool in value %}{% set f = tool.function or tool %}"
      "{{ {'name': f.name or '', 'description': f.description or '',"
      " 'parameters': f.parameters or {} } | tojson }}\n{% endfor %}");
  static const jinja::Template& schema = Compiled("{{ value | tojson }}");
  if (!conversation.front().IsInstruction()) {
    QUIRE_RETURN_IF_ERROR(
        charge.Add(conversation.size() * sizeof(ChatMessage)));
    conversation.insert(conversation.begin(),
                        {.json = Json::Object{{"role", "system"}}});
  }
  ChatMessage& system = conversation.front();
  QUIRE_RETURN_IF_ERROR(charge.Add(2 * ContentOf(system.json).size()));
  system.Append("\n\n", kBeforeTools);
  QUIRE_RETURN_IF_ERROR(AppendJson(list, tools, system, charge));
  system.Append("", kBeforeExample);
  system.Append("", ExampleCall(wording.format));
  system.Append("", kAfterExample);
  if (wording.answer_schema == nullptr) {
    system.Append("", kInWords);
    return absl::OkStatus();
  }
  system.Append("", kInJson);
  return AppendJson(schema, *wording.answer_schema, system, charge);
}

bool MoveCallsIntoContent(const ToolFormat& format, ChatMessage& message) {
  if (CallsOf(message.json).empty()) return false;
  const GuardedText calls = WriteCalls(format, CallsOf(message.json));
  message.json.Remove("tool_calls");
  message.Append("\n", calls.text, calls.guarded);
  return true;
}

void ReportResultAsUser(ToolWording wording, ChatMessage& message, bool last) {
  const std::string* name = message.json["name"].string();
  std::string text = name != nullptr ? "The function " + *name : "The function";
  text.append(" returned: ").append(ContentOf(message.json));
  message.json.Remove("name");
  message.json.Set("role", "user");
  message.json.Set("content", std::move(text));
  message.GuardContent();
  if (!last) return;
  message.Append("\n\n", wording.answer_schema != nullptr ? kAfterResultsInJson
                                                          : kAfterResults);
}

}  // namespace quire::scheduler
