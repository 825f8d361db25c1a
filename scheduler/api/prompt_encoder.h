#ifndef QUIRE_SCHEDULER_API_PROMPT_ENCODER_H_
#define QUIRE_SCHEDULER_API_PROMPT_ENCODER_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/api/caller.h"
#include "scheduler/api/generation.h"
#include "scheduler/text/chat/chat_template.h"
#include "scheduler/text/output/output_parser.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

struct EncodedPrompt {
  std::vector<TokenId> ids;
  std::string text;     // What was encoded; empty if ids were given.
  OutputFormat format;  // What to look for in the answer.
  Json tools;           // A chat's, moved from it.
  MemoryLease memory;   // Counts what encoding has made of `ids` and `text`.
};

// InvalidArgument for more messages or tools than a chat may have.
absl::Status CheckChatSize(size_t num_messages, size_t num_tools);

// Turns every kind of prompt into ids. Immutable, and so thread-safe.
class PromptEncoder {
 public:
  // `tokenizer` and `chat_template`, which may be null, must outlive the
  // encoder. With `trust_chat_text`, the text of users and tools may spell
  // control tokens.
  PromptEncoder(const Tokenizer& tokenizer, const ChatTemplate* chat_template,
                bool trust_chat_text = false);

  // `add_special_tokens` is as in GenerationRequest. Without a usable template,
  // every chat is refused with FAILED_PRECONDITION. The work is leased from
  // `caller`, and is CANCELLED if the client leaves. With `limits`, a text far
  // beyond their context is refused, as CheckRequest would, but without being
  // tokenized whole.
  absl::StatusOr<EncodedPrompt> Encode(Prompt prompt,
                                       std::optional<bool> add_special_tokens,
                                       std::shared_ptr<Caller> caller,
                                       const StepLimits* limits) const;

 private:
  absl::StatusOr<RenderedChat> Render(const ChatPrompt& chat,
                                      const EncodeLimits& limits) const;

  const Tokenizer& tokenizer_;
  const ChatTemplate* chat_template_;
  std::optional<ControlTokens> control_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_PROMPT_ENCODER_H_
