#include "scheduler/text/chat/chat_template.h"

#include <utility>

#include "common/crypto/digest.h"
#include "common/error_details.h"
#include "common/json/reader.h"
#include "common/status.h"
#include "fmt/format.h"
#include "scheduler/text/chat/call_results.h"
#include "scheduler/text/chat/chat_messages.h"
#include "scheduler/text/chat/chat_renderer.h"
#include "scheduler/text/chat/chat_repairs.h"
#include "scheduler/text/chat/tool_section.h"
#include "scheduler/text/output/tool_set.h"
#include "scheduler/text/unicode.h"

namespace quire::scheduler {
namespace {

// Returns null for an empty name.
absl::StatusOr<const ToolFormat*> ChosenFormat(std::string_view name) {
  const ToolFormat* chosen = FindToolFormat(name);
  if (chosen != nullptr || name.empty()) return chosen;
  std::vector<std::string_view> names;
  for (const ToolFormat& format : ToolFormats()) names.push_back(format.name);
  return InvalidArgument("--tool-format {} is unknown; it must be one of {}",
                         name, fmt::join(names, ", "));
}

absl::Status CheckKwargs(const JsonReader& kwargs) {
  QUIRE_RETURN_IF_ERROR(kwargs.CheckOptionalObject());
  for (const char* name : {"messages", "tools", "add_generation_prompt",
                           "continue_final_message", "chat_template"}) {
    if (!kwargs[name].missing()) {
      return kwargs.Error(fmt::format("may not set {}", name));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckInput(const ChatPrompt& input) {
  QUIRE_RETURN_IF_ERROR(CheckTools(input.tools));
  QUIRE_RETURN_IF_ERROR(
      CheckKwargs(JsonReader::OfRequest(input.kwargs, "chat_template_kwargs")));
  if (input.continue_final_message && input.add_generation_prompt == true) {
    return InvalidField("continue_final_message",
                        "and add_generation_prompt exclude each other");
  }
  return absl::OkStatus();
}

// The variables, except "messages". They are added to `charge`.
absl::StatusOr<Json::Object> VariablesOf(const ChatPrompt& input,
                                         const CompiledTemplate& compiled,
                                         const Json& special_tokens,
                                         bool with_tools,
                                         MemoryCharge& charge) {
  QUIRE_ASSIGN_OR_RETURN(const Json::Object effort,
                         compiled.effort.VariablesFor(input));
  QUIRE_RETURN_IF_ERROR(charge.Add(input.kwargs.MemoryBytes()));
  Json::Object variables = DefaultVariables(special_tokens);
  variables.reserve(variables.size() + effort.size() +
                    JsonReader::OfRequest(input.kwargs).size() + 2);
  variables.insert(variables.end(), effort.begin(), effort.end());
  if (const Json::Object* kwargs = input.kwargs.object()) {
    for (const auto& field : *kwargs) {
      if (field.first != "messages" && field.first != "tools") {
        variables.push_back(field);
      }
    }
  }
  variables.emplace_back(
      "add_generation_prompt",
      input.add_generation_prompt.value_or(!input.continue_final_message));
  if (!with_tools) return variables;
  QUIRE_RETURN_IF_ERROR(charge.Add(input.tools.MemoryBytes()));
  Json& tools = variables.emplace_back("tools", input.tools).second;
  if (compiled.needs_whole_tools) {
    for (Json& tool : *tools.array()) CompleteTool(tool);
  }
  return variables;
}

// The messages, with tool use as text if the template has no place for it.
// `charge` counts them, and nothing else.
absl::StatusOr<Conversation> MessagesOf(const ChatPrompt& input,
                                        const CompiledTemplate& compiled,
                                        ToolWording wording,
                                        MemoryCharge& charge) {
  QUIRE_ASSIGN_OR_RETURN(
      Conversation conversation,
      NormalizeMessages(input.messages, compiled.literals, charge));
  if (input.continue_final_message &&
      conversation.back().json["content"].is_null()) {
    return InvalidField("continue_final_message",
                        "is set, but the last message has no content");
  }
  bool has_calls = false;
  for (ChatMessage& message : conversation) {
    for (Json& call : CallsOf(message.json)) {
      has_calls = true;
      // WriteCalls needs this, and these formats' templates do too.
      if (wording.format.arguments.kind != ArgumentSyntax::Kind::kJson) {
        QUIRE_RETURN_IF_ERROR(ParseArguments(call, charge));
      }
    }
  }
  if (!has_calls) return conversation;
  NameResults(conversation);
  QUIRE_RETURN_IF_ERROR(charge.Resize(MemoryBytesOf(conversation)));
  if (!compiled.Names("tool_calls")) {
    // A template may write any role, but its model knows only those it names.
    const Repair as_text =
        ToolUseAsText(wording, /*with_results=*/!compiled.Names("tool"));
    QUIRE_RETURN_IF_ERROR(ApplyRepair(as_text, conversation, charge).status());
  }
  return conversation;
}

// Where the output starts if it continues `message`, if that decides it.
std::optional<OutputStart> StartWithin(const OutputFormat& format,
                                       const ChatMessage& message) {
  const std::string_view content = ContentOf(message.json);
  const OutputStart start =
      message.trusted ? StartAfter(format, content) : OutputStart::kFresh;
  if (start != OutputStart::kFresh) return start;
  const bool begun = SkipSpaceForward(content, 0) < content.size();
  if (begun || format.syntax->headers) return OutputStart::kInAnswer;
  return std::nullopt;
}

// Only a marker that the template ends the prompt with counts. One further
// back, or one that is guarded, is only something that a message says.
OutputStart StartAtEndOf(const OutputFormat& format,
                         const GuardedText& prompt) {
  const std::string_view text =
      std::string_view(prompt.text)
          .substr(0, SkipSpaceBackward(prompt.text, prompt.text.size()));
  for (const std::string_view marker :
       {format.reasoning.open, format.reasoning.close}) {
    if (text.ends_with(marker) &&
        Overlapping(prompt.guarded, {text.size() - marker.size(), text.size()})
            .empty()) {
      return StartAfter(format, marker);
    }
  }
  return OutputStart::kFresh;
}

}  // namespace

absl::Status ChatTemplate::Compile(const TemplateFiles& files,
                                   const ToolFormat* chosen,
                                   std::string_view vocabulary) {
  absent_ = !files.standard;
  if (absent_) {
    return InvalidArgument(
        "the model has no chat template; give one with --chat-template");
  }
  const std::string source =
      files.standard->text + (files.tool_use ? files.tool_use->text : "");
  const ToolFormat* shown = DetectToolFormat(source);
  // Hermes' tags are the ones that a model is likeliest to have seen.
  const ToolFormat& syntax = chosen != nullptr  ? *chosen
                             : shown != nullptr ? *shown
                                                : HermesFormat();
  format_origin_ = chosen != nullptr  ? "from --tool-format"
                   : shown != nullptr ? "from the chat template"
                                      : "as the chat template shows none that "
                                        "Quire knows; see --tool-format";
  QUIRE_ASSIGN_OR_RETURN(
      standard_,
      CompiledTemplate::Create(*files.standard, special_tokens_, syntax));
  if (files.tool_use) {
    QUIRE_ASSIGN_OR_RETURN(
        tool_use_,
        CompiledTemplate::Create(*files.tool_use, special_tokens_, syntax));
  }
  format_ = ChatFormat(syntax, [&](std::string_view marker) {
    return source.find(marker) != std::string::npos ||
           vocabulary.find(marker) != std::string_view::npos;
  });
  identity_ = Sha256(source);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<const ChatTemplate>> ChatTemplate::Load(
    ModelFiles& files, const TokenizerConfig& config,
    const std::filesystem::path& override_file, std::string_view tool_format) {
  QUIRE_ASSIGN_OR_RETURN(const ToolFormat* chosen, ChosenFormat(tool_format));
  std::unique_ptr<ChatTemplate> chat(new ChatTemplate());
  chat->special_tokens_ = config.named_tokens;
  chat->listed_control_tokens_ = config.chat_control_tokens;
  const absl::StatusOr<TemplateFiles> found =
      override_file.empty() ? ReadModelTemplates(files, config)
                            : ReadTemplateOverride(override_file);
  const absl::Status status =
      found.ok() ? chat->Compile(*found, chosen, config.tokenizer_json)
                 : found.status();
  if (override_file.empty() && absl::IsInvalidArgument(status)) {
    chat->usable_ = WithContext(status, "chat is not available");
  } else {
    QUIRE_RETURN_IF_ERROR(status);
  }
  return chat;
}

absl::StatusOr<std::unique_ptr<const ChatTemplate>> ChatTemplate::FromSource(
    std::string_view source, const Json& special_tokens,
    std::string_view tool_format) {
  QUIRE_ASSIGN_OR_RETURN(const ToolFormat* chosen, ChosenFormat(tool_format));
  std::unique_ptr<ChatTemplate> chat(new ChatTemplate());
  chat->special_tokens_ = special_tokens;
  QUIRE_RETURN_IF_ERROR(chat->Compile(
      {TemplateSource{"the chat template", std::string(source)}}, chosen, {}));
  return chat;
}

std::string ChatTemplate::DescribeToolUse() const {
  const bool writes_tools = (tool_use_ ? tool_use_ : standard_)->writes_tools;
  return fmt::format(
      "tool format {} ({}){}", format_.syntax->name, format_origin_,
      writes_tools ? "" : "; tools go in a built-in section of the prompt");
}

ControlTokens ChatTemplate::FindControlTokens(
    const Tokenizer& tokenizer) const {
  jinja::Literals written;
  written.texts.insert(listed_control_tokens_.begin(),
                       listed_control_tokens_.end());
  for (const auto* compiled : {&standard_, &tool_use_}) {
    if (*compiled) (*compiled)->AddWritten(special_tokens_, written);
  }
  for (const std::string_view marker : AllMarkersOf(format_)) {
    written.texts.emplace(marker);
  }
  return {tokenizer, written};
}

absl::StatusOr<RenderedChat> ChatTemplate::Render(
    const ChatPrompt& input, const EncodeLimits& limits,
    const ControlTokens* control) const {
  QUIRE_RETURN_IF_ERROR(usable());
  QUIRE_RETURN_IF_ERROR(CheckInput(input));
  const bool has_tools = JsonReader::OfRequest(input.tools).size() > 0;
  if (!has_tools && input.tool_choice.mode == ToolChoice::Mode::kRequired) {
    return InvalidField("tool_choice",
                        "requires a call, but there are no tools");
  }
  const bool offers_tools =
      has_tools && input.tool_choice.mode != ToolChoice::Mode::kNone;
  const ToolChoice& choice = input.tool_choice;
  if (offers_tools && !input.parse_tool_calls &&
      (choice.mode == ToolChoice::Mode::kRequired || !choice.names.empty())) {
    return InvalidField("tool_choice",
                        "cannot be enforced if parse_tool_calls is false");
  }
  RenderedChat chat = {.format = format_};
  if (offers_tools && input.parse_tool_calls) {
    QUIRE_ASSIGN_OR_RETURN(
        chat.format.tools,
        ToolSet::Create(*format_.syntax, input.tools, choice));
  }

  const CompiledTemplate& compiled =
      offers_tools && tool_use_ ? *tool_use_ : *standard_;
  const ToolWriter writer = !offers_tools           ? ToolWriter::kNobody
                            : compiled.writes_tools ? ToolWriter::kTemplate
                                                    : ToolWriter::kSection;
  absl::Status status =
      RenderInto(chat, input, compiled, writer, limits, control);
  // Templates that walk a tool's schema fail on some valid ones.
  if (writer == ToolWriter::kTemplate && !status.ok() &&
      FieldOf(status).empty() && limits.meter.Check().ok() &&
      RenderInto(chat, input, compiled, ToolWriter::kSection, limits, control)
          .ok()) {
    return chat;
  }
  QUIRE_RETURN_IF_ERROR(limits.meter.Check());
  QUIRE_RETURN_IF_ERROR(status);
  return chat;
}

absl::Status ChatTemplate::RenderInto(RenderedChat& chat,
                                      const ChatPrompt& input,
                                      const CompiledTemplate& compiled,
                                      ToolWriter writer,
                                      const EncodeLimits& limits,
                                      const ControlTokens* control) const {
  const ToolWording wording = {*format_.syntax, input.answer_schema.get()};
  MemoryCharge charge(limits.meter);
  QUIRE_ASSIGN_OR_RETURN(Conversation conversation,
                         MessagesOf(input, compiled, wording, charge));
  const std::optional<OutputStart> continued =
      input.continue_final_message ? StartWithin(format_, conversation.back())
                                   : std::nullopt;
  if (writer == ToolWriter::kSection) {
    QUIRE_RETURN_IF_ERROR(
        AddToolSection(input.tools, wording, conversation, charge));
  }
  QUIRE_ASSIGN_OR_RETURN(const Json::Object variables,
                         VariablesOf(input, compiled, special_tokens_,
                                     writer == ToolWriter::kTemplate, charge));
  QUIRE_ASSIGN_OR_RETURN(
      chat.prompt,
      RenderConversation({compiled, wording, variables, special_tokens_,
                          input.continue_final_message, control, limits},
                         std::move(conversation)));
  chat.format.start = continued.value_or(StartAtEndOf(format_, chat.prompt));
  return absl::OkStatus();
}

}  // namespace quire::scheduler
