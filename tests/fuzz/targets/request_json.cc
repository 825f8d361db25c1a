// An HTTP body, read as each kind of request, on to its options and its
// prompt's ids. A worker must take whatever options the scheduler accepts: it
// ends the epoch if it does not.

#include "scheduler/api/anthropic/requests.h"
#include "scheduler/api/openai/requests.h"
#include "scheduler/api/responses/request.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/request_checks.h"

namespace quire::scheduler {
namespace {

using fuzz::Accepted;

bool Completes(std::string_view input,
               openai::CompletionRequest (*read)(openai::BodyFields&)) {
  WorkMeter meter;
  openai::BodyFields body(meter, input);
  const openai::CompletionRequest request = read(body);
  if (!Accepted(body.status())) return false;
  QUIRE_CHECK(!request.prompts.empty());
  return Generates(request.settings, request.prompts.back());
}

// `read` is a dialect's, whose requests are all chats.
template <typename Read>
bool Chats(std::string_view input, Read read) {
  WorkMeter meter;
  dialect::BodyFields body(meter, input);
  auto request = read(body);
  return Accepted(body.status()) &&
         Generates(request.settings, Prompt(std::move(request.chat)));
}

anthropic::MessagesRequest ReadMessages(dialect::BodyFields& body) {
  return anthropic::ReadMessagesRequest(body, dialect::Endpoint::kChat);
}

bool Tokenizes(std::string_view input) {
  WorkMeter meter;
  openai::BodyFields body(meter, input);
  const TokenizeRequest request = openai::ReadTokenize(body);
  // A chat's has been encoded as a completion.
  return Accepted(body.status()) &&
         !std::holds_alternative<ChatPrompt>(request.prompt) &&
         Encodes(request.prompt, request.add_special_tokens);
}

bool Detokenizes(std::string_view input) {
  WorkMeter meter;
  openai::BodyFields body(meter, input);
  openai::ReadDetokenize(body);
  return Accepted(body.status());
}

// What Dump writes must parse back to the same tree.
void CheckRoundTrip(const Json& json) {
  const std::string text = json.Dump();
  QUIRE_CHECK(Json::Parse(text, "a dump").value().Dump() == text);
}

}  // namespace
}  // namespace quire::scheduler

bool quire::fuzz::Exercise(std::string_view input) {
  namespace openai = scheduler::openai;
  WorkMeter meter;
  const openai::BodyFields body(meter, input);
  if (!Accepted(body.status())) return false;
  scheduler::CheckRoundTrip(body["chat_template_kwargs"].value());
  bool accepted = scheduler::Completes(input, openai::ReadTextCompletion);
  accepted |= scheduler::Completes(input, openai::ReadChatCompletion);
  accepted |= scheduler::Chats(input, scheduler::responses::ReadRequest);
  accepted |= scheduler::Chats(input, scheduler::ReadMessages);
  scheduler::responses::CustomInputOf(input);  // A model writes this.
  accepted |= scheduler::Tokenizes(input);
  accepted |= scheduler::Detokenizes(input);
  return accepted;
}
