#include "scheduler/api/prompt_encoder.h"

#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/api/sampling_options.h"

namespace quire::scheduler {
namespace {

constexpr size_t kMaxMessages = 16384;
constexpr size_t kMaxTools = 1024;

size_t SizeOf(const Json& list) {
  return list.array() == nullptr ? 0 : list.array()->size();
}

absl::Status PromptError(const absl::Status& error) {
  return WithField(WithContext(error, "prompt"), "prompt");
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
  if (!ids.ok()) return PromptError(ids.status());
  encoded.ids = *std::move(ids);
  return encoded;
}

absl::StatusOr<EncodedPrompt> PromptEncoder::EncodeChat(
    const ChatPrompt& chat, bool add_special_tokens) const {
  if (chat_template_ == nullptr) {
    return FailedPrecondition("the model has no chat template");
  }
  if (const absl::Status& usable = chat_template_->usable(); !usable.ok()) {
    return FailedPrecondition("{}", MessageOf(usable));
  }
  QUIRE_RETURN_IF_ERROR(
      CheckChatSize(SizeOf(chat.messages), SizeOf(chat.tools)));
  QUIRE_ASSIGN_OR_RETURN(
      RenderedChat rendered,
      chat_template_->Render(chat, control_ ? &*control_ : nullptr));
  GuardedText& prompt = rendered.prompt;
  auto ids = control_ ? tokenizer_.Encode(prompt.text, add_special_tokens,
                                          prompt.guarded, control_->ids())
                      : tokenizer_.Encode(prompt.text, add_special_tokens);
  if (!ids.ok()) return PromptError(ids.status());
  return EncodedPrompt{*std::move(ids), std::move(prompt.text),
                       rendered.format};
}

}  // namespace quire::scheduler
