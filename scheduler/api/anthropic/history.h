// Turns Anthropic's `system` and `messages` into the messages of a ChatPrompt.

#ifndef QUIRE_SCHEDULER_API_ANTHROPIC_HISTORY_H_
#define QUIRE_SCHEDULER_API_ANTHROPIC_HISTORY_H_

#include <functional>
#include <map>
#include <string>

#include "common/json/tree.h"
#include "scheduler/api/dialect/body_fields.h"
#include "scheduler/api/dialect/client_paths.h"

namespace quire::scheduler::anthropic {

// By a tool's name, whether the conversation has loaded it or removed it.
using ToolChanges = std::map<std::string, bool, std::less<>>;

struct History {
  Json::Array messages;
  bool ends_in_prefill = false;
  ToolChanges tool_changes;
  std::string effort;  // The last that a system message has set, or empty.
};

// Adds to `paths` where each message came from. An error is left in `body`.
History ReadHistory(dialect::BodyFields& body, dialect::ClientPaths& paths);

}  // namespace quire::scheduler::anthropic

#endif  // QUIRE_SCHEDULER_API_ANTHROPIC_HISTORY_H_
