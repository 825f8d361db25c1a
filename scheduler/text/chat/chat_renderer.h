// Renders one conversation so that none of it is lost, and so that the text of
// users and tools stays text.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CHAT_RENDERER_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CHAT_RENDERER_H_

#include "absl/status/statusor.h"
#include "common/json/tree.h"
#include "scheduler/text/chat/chat_messages.h"
#include "scheduler/text/chat/compiled_template.h"
#include "scheduler/text/chat/control_tokens.h"
#include "scheduler/text/chat/tool_section.h"
#include "scheduler/text/text_range.h"

namespace quire::scheduler {

struct ChatRendering {
  const CompiledTemplate& compiled;
  ToolWording wording;  // For tool use that has to be written as text.
  // The template's variables, except "messages". Those that are named in
  // `special_tokens`, or whose names end in "_token", are trusted.
  const Json::Object& variables;
  const Json& special_tokens;
  // Ends the text inside the last message.
  bool continue_final_message = false;
  const ControlTokens* control = nullptr;  // If null, nothing is guarded.
  const EncodeLimits& limits;  // Those with which the result will be encoded.
};

// Returns the template's own output, if that has every message's text and every
// tool call. Otherwise the conversation is repaired until the output has them
// all, or is refused. The caller has charged for both arguments.
absl::StatusOr<GuardedText> RenderConversation(const ChatRendering& rendering,
                                               Conversation conversation);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CHAT_RENDERER_H_
