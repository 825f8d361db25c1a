#include "scheduler/api/prompt_encoder.h"

#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/api/lease_meter.h"
#include "scheduler/api/sampling_options.h"
#include "scheduler/core/request.h"

namespace quire::scheduler {
namespace {

constexpr size_t kMaxMessages = 16384;
constexpr size_t kMaxTools = 1024;

size_t SizeOf(const Json& list) {
  return list.array() == nullptr ? 0 : list.array()->size();
}

// A client that trims its prompt needs to know by how much, so counting goes on
// well past the context.
size_t MaxCountedTokens(const StepLimits& limits) {
  return 2 * static_cast<size_t>(limits.max_length()) + (size_t{16} << 10);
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
    Prompt prompt, std::optional<bool> add_special_tokens,
    std::shared_ptr<Caller> caller, const StepLimits* limits) const {
  EncodedPrompt encoded = {.memory = MemoryLease(caller)};
  if (auto* ids = std::get_if<std::vector<TokenId>>(&prompt)) {
    encoded.ids = std::move(*ids);
    return encoded;
  }
  LeaseMeter meter(std::move(caller), "encoding the prompt");
  EncodeLimits encode_limits = {meter};
  if (limits != nullptr) encode_limits.max_tokens = MaxCountedTokens(*limits);

  GuardedText text;
  size_t rendered_bytes = 0;
  auto* const chat = std::get_if<ChatPrompt>(&prompt);
  if (chat != nullptr) {
    QUIRE_ASSIGN_OR_RETURN(RenderedChat rendered, Render(*chat, encode_limits));
    text = std::move(rendered.prompt);
    encoded.format = rendered.format;
    encoded.tools = std::move(chat->tools);
    rendered_bytes = text.text.capacity();
  } else {
    text.text = std::get<std::string>(std::move(prompt));
  }
  MemoryCharge charge(meter);
  QUIRE_RETURN_IF_ERROR(
      charge.Add(rendered_bytes + text.guarded.capacity() * sizeof(TextRange)));

  const TokenSet none;
  // A template writes its own special tokens.
  absl::StatusOr<EncodedText> encoding = tokenizer_.Encode(
      text.text, add_special_tokens.value_or(chat == nullptr), encode_limits,
      text.guarded, control_ ? control_->ids() : none);
  if (!encoding.ok()) {
    QUIRE_RETURN_IF_ERROR(meter.Check());
    return WithField(WithContext(encoding.status(), "prompt"), "prompt");
  }
  if (encoding->at_least > 0) {
    return PromptTooLong(*limits, static_cast<int64_t>(encoding->at_least),
                         /*at_least=*/true);
  }
  encoded.ids = std::move(encoding->ids);
  encoded.text = std::move(text.text);
  encoded.memory = std::move(meter).Keep(
      rendered_bytes + encoded.ids.capacity() * sizeof(TokenId));
  return encoded;
}

absl::StatusOr<RenderedChat> PromptEncoder::Render(
    const ChatPrompt& chat, const EncodeLimits& limits) const {
  if (chat_template_ == nullptr) {
    return FailedPrecondition("the model has no chat template");
  }
  if (const absl::Status& usable = chat_template_->usable(); !usable.ok()) {
    return FailedPrecondition("{}", MessageOf(usable));
  }
  QUIRE_RETURN_IF_ERROR(
      CheckChatSize(SizeOf(chat.messages), SizeOf(chat.tools)));
  return chat_template_->Render(chat, limits, control_ ? &*control_ : nullptr);
}

}  // namespace quire::scheduler
