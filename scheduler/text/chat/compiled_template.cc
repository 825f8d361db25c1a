#include "scheduler/text/chat/compiled_template.h"

#include <utility>
#include <vector>

#include "common/status.h"
#include "scheduler/text/chat/chat_messages.h"

namespace quire::scheduler {
namespace {

// No template contains these texts, and they form no added token with their
// neighbours.
constexpr std::string_view kProbeText = "31415926";
constexpr std::string_view kSoughtText = "27182818";

Json ProbeMessage(const char* role) {
  return Json::Object{{"role", role}, {"content", kProbeText}};
}

bool Has(const absl::StatusOr<std::string>& rendered, std::string_view text) {
  return rendered.ok() && rendered->find(text) != std::string::npos;
}

Json Part(const char* type, Json text) {
  Json part = Json::Object{{"type", type}};
  part.Set(type, std::move(text));
  return part;
}

// Returns false if the template ignores a user's text.
bool ProbeContent(const Json::Object& variables, CompiledTemplate& compiled) {
  WorkMeter unlimited;
  bool ignores_text = false;
  for (const bool reads_parts : {false, true}) {
    compiled.reads_parts = reads_parts;
    const auto text = compiled.RenderQuestion(variables, unlimited);
    if (Has(text, kProbeText)) return true;
    ignores_text |= text.ok();
  }
  // A template that refuses a lone question may accept other conversations.
  compiled.reads_parts = false;
  return !ignores_text;
}

void ProbeReasoning(const Json::Object& variables, CompiledTemplate& compiled) {
  Json answer = ProbeMessage("assistant");
  answer.Set("reasoning_content", kSoughtText);
  const Json messages = Json::Array{ProbeMessage("user"), answer};
  WorkMeter unlimited;
  const auto writes_thoughts = [&] {
    const auto text = compiled.Render(variables, messages, unlimited);
    // Some templates would print the list of parts as Python does.
    return Has(text, kSoughtText) && !Has(text, "'thinking'");
  };
  if (!compiled.Names("thinking") || writes_thoughts()) return;
  compiled.reads_thinking_parts = true;
  compiled.reads_thinking_parts = writes_thoughts();
}

void ProbeTools(Json::Object variables, CompiledTemplate& compiled) {
  Json tool = Json::Object{{"type", "function"},
                           {"function", Json::Object{{"name", kSoughtText}}}};
  WorkMeter unlimited;
  variables.emplace_back("tools", Json::Array{tool});
  auto text = compiled.RenderQuestion(variables, unlimited);
  compiled.needs_whole_tools = !text.ok();
  if (compiled.needs_whole_tools) {
    CompleteTool(tool);
    variables.emplace_back("tools", Json::Array{tool});
    text = compiled.RenderQuestion(variables, unlimited);
  }
  if (!text.ok()) {
    text = compiled.Render(
        variables, Json::Array{ProbeMessage("system"), ProbeMessage("user")},
        unlimited);
  }
  compiled.writes_tools = Has(text, kSoughtText);
}

}  // namespace

Json::Object DefaultVariables(const Json& special_tokens) {
  Json::Object variables = {{"documents", nullptr},
                            {"tools", nullptr},
                            {"add_generation_prompt", true}};
  if (const Json::Object* tokens = special_tokens.object()) {
    for (const auto& token : *tokens) {
      if (token.first != "messages") variables.push_back(token);
    }
  }
  return variables;
}

absl::StatusOr<CompiledTemplate> CompiledTemplate::Create(
    const TemplateSource& source, const Json& special_tokens,
    const ToolFormat& format) {
  absl::StatusOr<jinja::Template> program =
      jinja::Template::Compile(source.text);
  QUIRE_RETURN_IF_ERROR(WithContext(program.status(), source.origin));
  CompiledTemplate compiled = {*program, program->FindLiterals()};
  const Json::Object variables = DefaultVariables(special_tokens);
  if (!ProbeContent(variables, compiled)) {
    return InvalidArgument(
        "{} does not write a user's text: a chat template must use the content "
        "of `messages`",
        source.origin);
  }
  ProbeReasoning(variables, compiled);
  ProbeTools(variables, compiled);
  compiled.effort = ReasoningEffort(format, [&](Json::Object further) {
    further.insert(further.begin(), variables.begin(), variables.end());
    WorkMeter unlimited;
    return compiled.RenderQuestion(further, unlimited);
  });
  return compiled;
}

absl::StatusOr<std::string> CompiledTemplate::Render(
    const Json::Object& variables, const Json& messages,
    WorkMeter& meter) const {
  MemoryCharge charge(meter);
  Json in_parts;
  if (reads_parts || reads_thinking_parts) {
    QUIRE_RETURN_IF_ERROR(charge.Add(messages.MemoryBytes()));
    in_parts = messages;
    for (Json& message : *in_parts.array()) {
      Json::Array parts;
      if (reads_thinking_parts && *message["role"].string() == "assistant" &&
          message["reasoning_content"].string() != nullptr) {
        parts.push_back(Part("thinking", message.Remove("reasoning_content")));
      }
      if ((reads_parts || !parts.empty()) &&
          message["content"].string() != nullptr) {
        parts.push_back(Part("text", std::move(*message.Find("content"))));
      }
      if (!parts.empty()) message.Set("content", std::move(parts));
    }
    QUIRE_RETURN_IF_ERROR(charge.Resize(in_parts.MemoryBytes()));
  }
  std::vector<jinja::Variable> all;
  QUIRE_RETURN_IF_ERROR(charge.MakeRoom(all, 1 + variables.size()));
  all.push_back({"messages", in_parts.is_null() ? &messages : &in_parts});
  for (const auto& [name, value] : variables) all.push_back({name, &value});
  return program.Render(all, {.meter = &meter});
}

absl::StatusOr<std::string> CompiledTemplate::RenderQuestion(
    const Json::Object& variables, WorkMeter& meter) const {
  return Render(variables, Json::Array{ProbeMessage("user")}, meter);
}

void CompiledTemplate::AddWritten(const Json& special_tokens,
                                  jinja::Literals& written) const {
  written.fields.insert(literals.fields.begin(), literals.fields.end());
  written.texts.insert(literals.texts.begin(), literals.texts.end());
  const Json::Object variables = DefaultVariables(special_tokens);
  WorkMeter unlimited;
  for (const char* role : {"system", "developer", "user", "tool"}) {
    for (const Json::Array& messages :
         {Json::Array{ProbeMessage(role), ProbeMessage("user")},
          Json::Array{ProbeMessage("user"), ProbeMessage("assistant"),
                      ProbeMessage(role)}}) {
      written.texts.insert(Render(variables, messages, unlimited).value_or(""));
    }
  }
}

}  // namespace quire::scheduler
