// Turns OpenAI's messages into those that chat templates are written for.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_CHAT_MESSAGES_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_CHAT_MESSAGES_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/tree.h"
#include "common/work_meter.h"
#include "scheduler/text/jinja/template.h"
#include "scheduler/text/text_range.h"

namespace quire::scheduler {

struct ChatMessage {
  const std::string& role() const { return *json["role"].string(); }
  // Whether the message gives its reasoning in a separate field, so that its
  // content is only the answer.
  bool IsAllAnswer() const;
  bool IsInstruction() const {
    return role() == "system" || role() == "developer";
  }

  // Adds `text` to the content, after `separator` if there is any content.
  // `guarded_parts` are ranges of `text`.
  void Append(std::string_view separator, std::string_view text,
              std::span<const TextRange> guarded_parts = {});
  void GuardContent();

  Json json;
  size_t index = 0;  // The message's position in the request, for errors.
  // Whether the reasoning may spell control tokens, because the application or
  // the model wrote the message, and not a user or a tool.
  bool trusted = false;
  // The parts of the content that may not. Sorted and disjoint.
  std::vector<TextRange> guarded;
  // What the template left out of the last rendering.
  bool text_lost = false;
  bool call_lost = false;
};

using Conversation = std::vector<ChatMessage>;

// Checks a conversation. Then, as transformers does, drops null fields and
// gives reasoning under each of its names; and joins text parts with newlines.
// `literals` are the template's, which may name roles of its own. Unless it
// names "developer", that role becomes "system". The result is added to
// `charge`.
absl::StatusOr<Conversation> NormalizeMessages(const Json& messages,
                                               const jinja::Literals& literals,
                                               MemoryCharge& charge);

// An estimate of the memory that `conversation` occupies.
size_t MemoryBytesOf(const Conversation& conversation);

// Checks that `tools` is null or a list of functions, none of which asks for a
// feature that Quire lacks.
absl::Status CheckTools(const Json& tools);

// Gives a checked tool OpenAI's shape, with a description and parameters.
void CompleteTool(Json& tool);

// Turns a call's arguments, if they are JSON text, into an object. Text that is
// not an object, such as a call that was cut off, stays text. Only the meter's
// errors are returned.
absl::Status ParseArguments(Json& call, MemoryCharge& charge);

// Whether `text` is ASCII letters, digits, '_' and '-', as a name would be.
bool IsWord(std::string_view text);

// The functions below take normalised messages, or parts of them.

// The message's text and its tool calls. Each is empty if there is none.
std::string_view ContentOf(const Json& message);
std::span<Json> CallsOf(Json& message);
// The object that has the call's name and arguments.
Json& FunctionOf(Json& call);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CHAT_MESSAGES_H_
