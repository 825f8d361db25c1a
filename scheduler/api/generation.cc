#include "scheduler/api/generation.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace quire::scheduler {
namespace {

void AppendTokens(ScoredTokens& from, ScoredTokens& to) {
  to.ids.insert(to.ids.end(), from.ids.begin(), from.ids.end());
  std::move(from.logprobs.begin(), from.logprobs.end(),
            std::back_inserter(to.logprobs));
}

}  // namespace

void ReplyChoice::AddToolCall(ReplyToolCall call) {
  if (!tool_calls.empty() && tool_calls.back().index == call.index) {
    tool_calls.back().arguments += call.arguments;
  } else {
    tool_calls.push_back(std::move(call));
  }
}

ReplyChoice& Reply::Choice(int32_t index) {
  const auto place = std::partition_point(
      choices.begin(), choices.end(),
      [index](const ReplyChoice& choice) { return choice.index < index; });
  if (place != choices.end() && place->index == index) return *place;
  return *choices.insert(place, {.index = index});
}

void Reply::Append(Reply next) {
  for (ReplyChoice& piece : next.choices) {
    ReplyChoice& choice = Choice(piece.index);
    choice.text += piece.text;
    choice.reasoning += piece.reasoning;
    for (ReplyToolCall& call : piece.tool_calls) {
      choice.AddToolCall(std::move(call));
    }
    AppendTokens(piece.tokens, choice.tokens);
    choice.text_offsets.insert(choice.text_offsets.end(),
                               piece.text_offsets.begin(),
                               piece.text_offsets.end());
    choice.finish_reason = piece.finish_reason;
    choice.stop_reason = std::move(piece.stop_reason);
  }
  AppendTokens(next.prompt, prompt);
  usage = next.usage;
  memory_bytes += next.memory_bytes;
  memory = std::move(next.memory);
}

}  // namespace quire::scheduler
