// Ways to rewrite a conversation for a template that leaves some of it out.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CHAT_REPAIRS_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CHAT_REPAIRS_H_

#include <span>

#include "scheduler/text/chat/chat_messages.h"

namespace quire::scheduler {

// While it works, a function below takes up to this many times the memory of
// the conversation, which is included.
inline constexpr size_t kCopiesWhileRepairing = 5;

// A repair rewrites the messages whose text or calls are lost, and returns
// whether it changed anything. It keeps every text and call, in order.
using Repair = bool (*)(Conversation& conversation);

// All repairs, starting with the one that changes the least.
std::span<const Repair> Repairs();

// Joins system and developer messages that follow each other, lost or not.
bool JoinInstructions(Conversation& conversation);

// Writes every call into its message's content, lost or not.
void WriteCallsAsText(Conversation& conversation);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CHAT_REPAIRS_H_
