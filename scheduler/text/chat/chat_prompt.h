#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CHAT_PROMPT_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CHAT_PROMPT_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/json/tree.h"

namespace quire::scheduler {

struct ToolChoice {
  // With kNone the tools are hidden, or the model might call one anyway.
  enum class Mode { kAuto, kNone, kRequired };

  Mode mode = Mode::kAuto;
  // If not empty, only these tools may be called. To name a tool is to require
  // one call, of it alone.
  std::vector<std::string> names;
  bool parallel = true;  // Whether an answer may have several calls.
};

// A conversation in the shape of OpenAI's API, as the client sent it.
// ChatTemplate::Render checks and normalises it.
struct ChatPrompt {
  // A list of objects, each with a "role". "content" is a string, a list of
  // text parts, or null. The "arguments" of "tool_calls" are an object or its
  // JSON text. Other fields reach the template as they are.
  Json messages;
  Json tools;   // A list of objects, or null.
  Json kwargs;  // An object of further template variables, or null.
  // Unset means true, unless `continue_final_message` is true.
  std::optional<bool> add_generation_prompt;
  // Ends the prompt inside the last message, for the model to continue.
  bool continue_final_message = false;
  // Whether to look for tool calls in the output, if there are tools.
  bool parse_tool_calls = true;
  ToolChoice tool_choice;
  // One of OpenAI's levels, from "none" to "max", or empty. The nearest that
  // the template takes reaches it, and sets `enable_thinking` unless `kwargs`
  // does.
  std::string reasoning_effort;
  // Turns on the template's switch, whatever its name and the effort, unless
  // `kwargs` sets it.
  bool enable_thinking = false;
  // The JSON schema of the answer, if any, for the built-in tool section to
  // show. RequestPreparer takes it from the request's shape.
  std::shared_ptr<const Json> answer_schema;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CHAT_PROMPT_H_
