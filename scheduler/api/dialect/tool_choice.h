#ifndef QUIRE_SCHEDULER_API_DIALECT_TOOL_CHOICE_H_
#define QUIRE_SCHEDULER_API_DIALECT_TOOL_CHOICE_H_

#include <string>

#include "scheduler/api/dialect/body_fields.h"
#include "scheduler/text/chat/chat_prompt.h"

namespace quire::scheduler::dialect {

// Reads an object that names a tool, and returns its name in the chat.
using ToolNameReader = std::string (*)(BodyFields& body,
                                       const JsonReader& tool);

// The ToolNameReader of a chat completion.
std::string ReadChatToolName(BodyFields& body, const JsonReader& tool);

// Reads OpenAI's `tool_choice` and `parallel_tool_calls`. A chat completion
// nests an object's fields under its type, and the Responses API does not:
// both forms are taken.
ToolChoice ReadToolChoice(BodyFields& body,
                          ToolNameReader read_name = ReadChatToolName);

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_TOOL_CHOICE_H_
