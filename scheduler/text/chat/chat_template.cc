#include "scheduler/text/chat/chat_template.h"

#include <utility>

#include "common/crypto/digest.h"
#include "common/error_details.h"
#include "common/json/reader.h"
#include "common/status.h"
#include "scheduler/text/chat/chat_messages.h"
#include "scheduler/text/chat/chat_repairs.h"
#include "scheduler/text/jinja/template.h"
#include "scheduler/text/output/tool_set.h"
#include "scheduler/text/unicode.h"

namespace quire::scheduler {
namespace {

// A model writes calls as its template shows them. Where the template says
// nothing, Hermes' tags are what a system prompt is likeliest to ask for.
OutputFormat StyleOf(std::string_view source) {
  const ToolFormat* syntax = DetectToolFormat(source);
  return ChatFormat(syntax != nullptr ? *syntax : HermesFormat(),
                    [source](std::string_view marker) {
                      return source.find(marker) != std::string_view::npos;
                    });
}

Json::Object VariablesOf(const Json& special_tokens,
                         const ChatPrompt& input = {}, bool has_tools = false) {
  Json::Object variables = {{"documents", nullptr}};
  variables.reserve(3 + JsonReader::OfRequest(special_tokens).size() +
                    JsonReader::OfRequest(input.kwargs).size());
  for (const Json* object : {&special_tokens, &input.kwargs}) {
    if (object->object() == nullptr) continue;
    for (const auto& field : *object->object()) {
      if (field.first != "messages") variables.push_back(field);
    }
  }
  variables.emplace_back("tools", has_tools ? input.tools : Json());
  variables.emplace_back(
      "add_generation_prompt",
      input.add_generation_prompt.value_or(!input.continue_final_message));
  return variables;
}

// A message for probing a template. No template contains its text, and the text
// forms no added token with its neighbours.
Json ProbeMessage(const char* role) {
  return Json::Object{{"role", role}, {"content", "31415926"}};
}

absl::StatusOr<CompiledTemplate> CompileSource(const TemplateSource& source,
                                               const Json& special_tokens) {
  absl::StatusOr<jinja::Template> program =
      jinja::Template::Compile(source.text);
  QUIRE_RETURN_IF_ERROR(WithContext(program.status(), source.origin));
  CompiledTemplate compiled = {*program, program->FindLiterals(),
                               StyleOf(source.text)};
  const Json question = ProbeMessage("user");
  WorkMeter unlimited;
  bool ignores_text = false;
  for (const bool reads_parts : {false, true}) {
    compiled.reads_parts = reads_parts;
    const absl::StatusOr<std::string> text = compiled.Render(
        VariablesOf(special_tokens), Json::Array{question}, unlimited);
    if (!text.ok()) continue;
    if (text->find(ContentOf(question)) != std::string::npos) return compiled;
    ignores_text = true;
  }
  if (ignores_text) {
    return InvalidArgument(
        "{} does not write a user's text: a chat template must use the content "
        "of `messages`",
        source.origin);
  }
  // The template refuses a lone question, but may accept other conversations.
  compiled.reads_parts = false;
  return compiled;
}

// Adds the texts that the template writes. Its literals are not enough, since a
// template may build a token from a role's name.
void AddWritten(const CompiledTemplate& compiled, const Json& special_tokens,
                jinja::Literals& written) {
  written.fields.insert(compiled.literals.fields.begin(),
                        compiled.literals.fields.end());
  written.texts.insert(compiled.literals.texts.begin(),
                       compiled.literals.texts.end());
  WorkMeter unlimited;
  for (const char* role : {"system", "developer", "user", "tool"}) {
    for (const Json::Array& messages :
         {Json::Array{ProbeMessage(role), ProbeMessage("user")},
          Json::Array{ProbeMessage("user"), ProbeMessage("assistant"),
                      ProbeMessage(role)}}) {
      written.texts.insert(
          compiled.Render(VariablesOf(special_tokens), messages, unlimited)
              .value_or(""));
    }
  }
}

bool WritesCalls(const jinja::Literals& literals) {
  return literals.fields.contains("tool_calls") ||
         literals.texts.contains("tool_calls");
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

// The tag that the template ends the prompt with, if any. A "<think>" further
// back, or one that is guarded, is only something that a message says.
std::string_view LastTag(const GuardedText& prompt) {
  const std::string_view text =
      std::string_view(prompt.text)
          .substr(0, SkipSpaceBackward(prompt.text, prompt.text.size()));
  const size_t tag = text.rfind('<');
  const bool ends_with_tag =
      tag != std::string_view::npos && text.find('>', tag) + 1 == text.size();
  return ends_with_tag &&
                 Overlapping(prompt.guarded, {tag, text.size()}).empty()
             ? text.substr(tag)
             : "";
}

}  // namespace

absl::Status ChatTemplate::Compile(const TemplateFiles& files) {
  absent_ = !files.standard;
  if (absent_) {
    return InvalidArgument(
        "the model has no chat template; give one with --chat-template");
  }
  Digest digest(Digest::Algorithm::kSha256);
  QUIRE_ASSIGN_OR_RETURN(standard_,
                         CompileSource(*files.standard, special_tokens_));
  digest.Add(files.standard->text);
  if (files.tool_use) {
    QUIRE_ASSIGN_OR_RETURN(tool_use_,
                           CompileSource(*files.tool_use, special_tokens_));
    digest.Add(files.tool_use->text);
  }
  identity_ = digest.Finish();
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<const ChatTemplate>> ChatTemplate::Load(
    ModelFiles& files, const TokenizerConfig& config,
    const std::filesystem::path& override_file) {
  std::unique_ptr<ChatTemplate> chat(new ChatTemplate());
  chat->special_tokens_ = config.named_tokens;
  chat->listed_control_tokens_ = config.chat_control_tokens;
  const absl::StatusOr<TemplateFiles> found =
      override_file.empty() ? ReadModelTemplates(files, config)
                            : ReadTemplateOverride(override_file);
  const absl::Status status =
      found.ok() ? chat->Compile(*found) : found.status();
  if (override_file.empty() && absl::IsInvalidArgument(status)) {
    chat->usable_ = WithContext(status, "chat is not available");
  } else {
    QUIRE_RETURN_IF_ERROR(status);
  }
  return chat;
}

absl::StatusOr<std::unique_ptr<const ChatTemplate>> ChatTemplate::FromSource(
    std::string_view source, const Json& special_tokens) {
  std::unique_ptr<ChatTemplate> chat(new ChatTemplate());
  chat->special_tokens_ = special_tokens;
  QUIRE_RETURN_IF_ERROR(chat->Compile(
      {TemplateSource{"the chat template", std::string(source)}}));
  return chat;
}

ControlTokens ChatTemplate::FindControlTokens(
    const Tokenizer& tokenizer) const {
  jinja::Literals written;
  written.texts.insert(listed_control_tokens_.begin(),
                       listed_control_tokens_.end());
  for (const auto* compiled : {&standard_, &tool_use_}) {
    if (*compiled) AddWritten(**compiled, special_tokens_, written);
  }
  return {tokenizer, written};
}

absl::StatusOr<RenderedChat> ChatTemplate::Render(
    const ChatPrompt& input, const EncodeLimits& limits,
    const ControlTokens* control) const {
  QUIRE_RETURN_IF_ERROR(usable());
  QUIRE_RETURN_IF_ERROR(CheckTools(input.tools));
  QUIRE_RETURN_IF_ERROR(
      CheckKwargs(JsonReader::OfRequest(input.kwargs, "chat_template_kwargs")));
  if (input.continue_final_message && input.add_generation_prompt == true) {
    return InvalidField("continue_final_message",
                        "and add_generation_prompt exclude each other");
  }
  const bool has_tools =
      !input.tools.is_null() && !input.tools.array()->empty();
  const CompiledTemplate& compiled =
      has_tools && tool_use_ ? *tool_use_ : *standard_;
  MemoryCharge charge(limits.meter);
  QUIRE_ASSIGN_OR_RETURN(
      Conversation conversation,
      NormalizeMessages(input.messages, compiled.literals, charge));
  const ChatMessage& last = conversation.back();
  if (input.continue_final_message && last.json["content"].is_null()) {
    return InvalidField("continue_final_message",
                        "is set, but the last message has no content");
  }
  const bool continues_reasoning =
      input.continue_final_message && last.trusted &&
      StartAfter(compiled.style, ContentOf(last.json)) ==
          OutputStart::kInReasoning;
  // A repair would give the same result, but only after many renderings.
  if (!WritesCalls(compiled.literals)) {
    QUIRE_RETURN_IF_ERROR(
        charge.Resize(kCopiesWhileRepairing * MemoryBytesOf(conversation)));
    WriteCallsAsText(conversation);
  }
  // The variables have copies of the tools and the kwargs.
  QUIRE_RETURN_IF_ERROR(charge.Resize(MemoryBytesOf(conversation) +
                                      input.tools.MemoryBytes() +
                                      input.kwargs.MemoryBytes()));

  RenderedChat chat;
  QUIRE_ASSIGN_OR_RETURN(
      chat.prompt,
      RenderConversation(
          {compiled, VariablesOf(special_tokens_, input, has_tools),
           special_tokens_, input.continue_final_message, control, limits},
          std::move(conversation)));
  chat.format = compiled.style;
  chat.format.start = continues_reasoning
                          ? OutputStart::kInReasoning
                          : StartAfter(chat.format, LastTag(chat.prompt));
  if (has_tools && input.parse_tool_calls) {
    QUIRE_ASSIGN_OR_RETURN(
        chat.format.tools,
        ToolSet::Create(*chat.format.syntax, input.tools, input.tool_choice));
  }
  return chat;
}

}  // namespace quire::scheduler
