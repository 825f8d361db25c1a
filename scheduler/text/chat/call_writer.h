// Writes tool calls as a model would, for a template that cannot.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CALL_WRITER_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CALL_WRITER_H_

#include <span>

#include "common/json/tree.h"
#include "scheduler/text/output/tool_format.h"
#include "scheduler/text/text_range.h"

namespace quire::scheduler {

// `calls` are those of a normalised message. Their names and arguments are
// guarded, since they often quote a user or a tool. Arguments that are text are
// written as they are, so parse them first unless the format's are JSON.
GuardedText WriteCalls(const ToolFormat& format, std::span<Json> calls);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CALL_WRITER_H_
