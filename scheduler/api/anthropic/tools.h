// Turns Anthropic's `tools` and `tool_choice` into those of a ChatPrompt. An
// error is left in `body`.

#ifndef QUIRE_SCHEDULER_API_ANTHROPIC_TOOLS_H_
#define QUIRE_SCHEDULER_API_ANTHROPIC_TOOLS_H_

#include "common/json/tree.h"
#include "scheduler/api/anthropic/history.h"
#include "scheduler/api/dialect/body_fields.h"
#include "scheduler/api/dialect/client_paths.h"
#include "scheduler/text/chat/chat_prompt.h"

namespace quire::scheduler::anthropic {

ToolChoice ReadToolChoice(dialect::BodyFields& body);

// Returns the tools that the model is told of, or null, and adds to
// `paths` where each came from. A tool with `defer_loading` is left out
// until `changes` loads it.
Json ReadTools(dialect::BodyFields& body, const ToolChanges& changes,
               dialect::ClientPaths& paths);

}  // namespace quire::scheduler::anthropic

#endif  // QUIRE_SCHEDULER_API_ANTHROPIC_TOOLS_H_
