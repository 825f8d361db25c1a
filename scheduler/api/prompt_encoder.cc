#include "scheduler/api/prompt_encoder.h"

#include <string_view>
#include <utility>

#include "common/error_details.h"
#include "common/json/tree.h"
#include "common/request_fields.h"
#include "common/status.h"
#include "scheduler/api/sampling_options.h"

namespace quire::scheduler {
namespace {

constexpr size_t kMaxMessages = 16384;
constexpr size_t kMaxTools = 1024;

absl::StatusOr<Json> ParseIfGiven(const std::string& text,
                                  std::string_view field) {
  if (text.empty()) return Json();
  absl::StatusOr<Json> json = Json::Parse(text, field);
  if (!json.ok()) return WithField(json.status(), field);
  return json;
}

size_t SizeOf(const Json& list) {
  return list.array() == nullptr ? 0 : list.array()->size();
}

absl::StatusOr<ChatInput> ParseChat(const ChatPrompt& chat) {
  ChatInput input;
  QUIRE_ASSIGN_OR_RETURN(input.messages,
                         ParseIfGiven(chat.messages, "messages"));
  QUIRE_ASSIGN_OR_RETURN(input.tools, ParseIfGiven(chat.tools, "tools"));
  QUIRE_ASSIGN_OR_RETURN(input.kwargs,
                         ParseIfGiven(chat.kwargs, "chat_template_kwargs"));
  QUIRE_RETURN_IF_ERROR(
      CheckChatSize(SizeOf(input.messages), SizeOf(input.tools)));
  QUIRE_RETURN_IF_ERROR(CheckTools(input.tools));
  input.add_generation_prompt =
      chat.add_generation_prompt.value_or(!chat.continue_final_message);
  input.continue_final_message = chat.continue_final_message;
  return input;
}

}  // namespace

absl::Status CheckChatSize(size_t num_messages, size_t num_tools) {
  QUIRE_RETURN_IF_ERROR(CheckCount("messages", num_messages, kMaxMessages));
  return CheckCount("tools", num_tools, kMaxTools);
}

PromptEncoder::PromptEncoder(const Tokenizer& tokenizer,
                             const ChatTemplate* chat_template,
                             bool trust_chat_text)
    : tokenizer_(tokenizer), chat_template_(chat_template) {
  if (chat_template != nullptr && !trust_chat_text) {
    control_.emplace(chat_template->FindControlTokens(tokenizer));
  }
}

absl::Status PromptEncoder::CheckChatIsServed() const {
  if (chat_template_ == nullptr) {
    return FailedPrecondition("the model has no chat template");
  }
  const absl::Status& usable = chat_template_->usable();
  return usable.ok() ? usable : FailedPrecondition("{}", MessageOf(usable));
}

absl::StatusOr<EncodedPrompt> PromptEncoder::Encode(
    Prompt prompt, std::optional<bool> add_special_tokens) const {
  EncodedPrompt encoded;
  if (auto* ids = std::get_if<std::vector<TokenId>>(&prompt)) {
    encoded.ids = std::move(*ids);
    return encoded;
  }
  if (const auto* chat = std::get_if<ChatPrompt>(&prompt)) {
    // A template writes its own special tokens.
    return EncodeChat(*chat, add_special_tokens.value_or(false));
  }
  encoded.text = std::get<std::string>(std::move(prompt));
  auto ids = tokenizer_.Encode(encoded.text, add_special_tokens.value_or(true));
  if (!ids.ok())
    return WithField(WithContext(ids.status(), "prompt"), "prompt");
  encoded.ids = *std::move(ids);
  return encoded;
}

absl::StatusOr<EncodedPrompt> PromptEncoder::EncodeChat(
    const ChatPrompt& chat, bool add_special_tokens) const {
  QUIRE_RETURN_IF_ERROR(CheckChatIsServed());
  QUIRE_ASSIGN_OR_RETURN(const ChatInput input, ParseChat(chat));
  QUIRE_ASSIGN_OR_RETURN(
      RenderedChat rendered,
      chat_template_->Render(input, control_ ? &*control_ : nullptr));
  if (!chat.parse_tool_calls) rendered.format.tool_calls = ToolCallStyle::kNone;
  GuardedText& prompt = rendered.prompt;
  auto ids = control_ ? tokenizer_.Encode(prompt.text, add_special_tokens,
                                          prompt.guarded, control_->ids())
                      : tokenizer_.Encode(prompt.text, add_special_tokens);
  if (!ids.ok())
    return WithField(WithContext(ids.status(), "prompt"), "prompt");
  return EncodedPrompt{*std::move(ids), std::move(prompt.text),
                       rendered.format};
}

}  // namespace quire::scheduler
