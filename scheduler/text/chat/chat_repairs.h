// Ways to rewrite a conversation for a template that refuses it, or that leaves
// some of it out.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CHAT_REPAIRS_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CHAT_REPAIRS_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/work_meter.h"
#include "scheduler/text/chat/chat_messages.h"
#include "scheduler/text/chat/tool_section.h"

namespace quire::scheduler {

// A repair returns whether it changed anything. It keeps every text and call,
// in order.
using Repair = std::function<bool(Conversation& conversation)>;

// `charge` counts the conversation, and nothing else, before and after.
absl::StatusOr<bool> ApplyRepair(const Repair& repair,
                                 Conversation& conversation,
                                 MemoryCharge& charge);

// Repairs of the messages whose text or calls are lost, starting with the one
// that changes the least.
std::vector<Repair> LossRepairs(ToolWording wording);

// Repairs for a template that fails. Applied in order, they leave a user and an
// assistant who take turns. Those that change the most come first.
std::vector<Repair> RefusalRepairs(ToolWording wording);

// Writes every call into its message's content. If there were any, and
// `with_results`, the user also reports every result.
Repair ToolUseAsText(ToolWording wording, bool with_results);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CHAT_REPAIRS_H_
