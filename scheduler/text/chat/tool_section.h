// Puts tools, calls and results into messages' text, for a template that has no
// place for them.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_TOOL_SECTION_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_TOOL_SECTION_H_

#include "absl/status/status.h"
#include "common/json/tree.h"
#include "common/work_meter.h"
#include "scheduler/text/chat/chat_messages.h"
#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {

struct ToolWording {
  const ToolFormat& format;
  const Json* answer_schema = nullptr;  // Null unless the answer must be JSON.
};

// Describes `tools`, and how to call them, at the end of the opening system
// message, which is added if there is none. The text depends on nothing else,
// so that it stays cached from turn to turn. It is added to `charge`.
absl::Status AddToolSection(const Json& tools, ToolWording wording,
                            Conversation& conversation, MemoryCharge& charge);

// Returns whether the message had any calls.
bool MoveCallsIntoContent(const ToolFormat& format, ChatMessage& message);

// Turns a tool message into a user message that reports the result. `last` says
// that no other result follows.
void ReportResultAsUser(ToolWording wording, ChatMessage& message, bool last);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_TOOL_SECTION_H_
