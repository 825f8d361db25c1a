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
#include "scheduler/text/jinja/template.h"

namespace quire::scheduler {

struct Message {
  const std::string& role() const { return *json["role"].string(); }
  // Whether its reasoning is given apart, so that its content has none.
  bool IsAllAnswer() const;

  Json json;
  size_t index = 0;  // In the request, for errors.
  // Whether its content and reasoning may spell control tokens: they are the
  // application's or the model's, not a user's or a tool's.
  bool trusted = false;
  // What the template left out, when it was last tried.
  bool text_lost = false;
  bool call_lost = false;
};

using Conversation = std::vector<Message>;

// Checks a conversation. Then, as transformers does, drops null fields and
// gives reasoning under each of its names; and joins text parts with newlines.
// `literals` are the template's, which may name roles of its own. Unless it
// names "developer", that role becomes "system".
absl::StatusOr<Conversation> NormalizeMessages(const Json& messages,
                                               const jinja::Literals& literals);

// Checks that `tools` is null or a list of functions, none of which asks for a
// feature that Quire lacks.
absl::Status CheckTools(const Json& tools);

// Whether `text` is ASCII letters, digits, '_' and '-', as a name would be.
bool IsWord(std::string_view text);
// With no separator if either is empty.
std::string JoinTexts(std::string_view first, std::string_view second,
                      std::string_view separator);

// The rest is for the parts of normalised messages.

// Empty if there is none.
std::string_view ContentOf(const Json& message);
std::span<Json> CallsOf(Json& message);
// The object that has the call's name and arguments.
Json& FunctionOf(Json& call);
// Turns arguments from JSON text into an object, and says whether it did. Text
// that is no object, as that of a call that was cut off, stays text.
bool ParseArguments(Json& function);
// Makes each message's text the one part of a list.
void WrapTextsInParts(Json::Array& messages);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_CHAT_MESSAGES_H_
