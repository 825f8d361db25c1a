#ifndef QUIRE_SCHEDULER_API_RESPONSES_INPUT_H_
#define QUIRE_SCHEDULER_API_RESPONSES_INPUT_H_

#include <string_view>

#include "common/json/tree.h"
#include "scheduler/api/dialect/client_paths.h"
#include "scheduler/api/dialect/reading.h"
#include "scheduler/api/responses/tools.h"

namespace quire::scheduler::responses {

// Some clients send reasoning back only as `encrypted_content`. Ours is this
// and then the text, which the client may read anyway.
inline constexpr std::string_view kReasoningPrefix = "quire:";

// Turns `instructions` and `input` into the messages of a chat. An item may
// also add to `tools`.
Json ReadMessages(BodyFields& body, ToolReader& tools, ClientPaths& paths);

}  // namespace quire::scheduler::responses

#endif  // QUIRE_SCHEDULER_API_RESPONSES_INPUT_H_
