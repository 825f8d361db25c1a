// Ties tools' results to the calls that they answer.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CALL_RESULTS_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CALL_RESULTS_H_

#include <cstddef>
#include <vector>

#include "scheduler/text/chat/chat_messages.h"

namespace quire::scheduler {

// For each tool message in the run that follows `conversation[caller]`, the
// number of the call that it answers: by id, or else in order. Empty if that
// message has no calls.
std::vector<size_t> MatchResults(Conversation& conversation, size_t caller);

// Gives each result that has no name the name of its call.
void NameResults(Conversation& conversation);

// Gives every call and result the form that the strictest templates demand: all
// of OpenAI's fields, and an id of nine letters and digits. The same id always
// maps to the same one, so that the prompt stays cached from turn to turn.
// Returns whether anything changed.
bool RegularizeCalls(Conversation& conversation);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CALL_RESULTS_H_
