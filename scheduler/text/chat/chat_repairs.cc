#include "scheduler/text/chat/chat_repairs.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fmt/core.h"

namespace quire::scheduler {
namespace {

bool IsInstruction(const ChatMessage& message) {
  return message.role() == "system" || message.role() == "developer";
}

bool HasCalls(ChatMessage& message) { return !CallsOf(message.json).empty(); }

// A message that stands for a part of `origin`.
ChatMessage PartOf(const ChatMessage& origin, std::string_view role,
                   Json content) {
  return {Json::Object{{"role", role}, {"content", std::move(content)}},
          origin.index, origin.trusted};
}

// Appends each message to the one before it, where `joins` says so.
bool JoinRuns(
    Conversation& conversation,
    absl::FunctionRef<bool(const ChatMessage& run, const ChatMessage& next)>
        joins) {
  Conversation joined;
  for (ChatMessage& message : conversation) {
    if (joined.empty() || HasCalls(joined.back()) || HasCalls(message) ||
        !joins(joined.back(), message)) {
      joined.push_back(std::move(message));
      continue;
    }
    ChatMessage& run = joined.back();
    if (run.json["content"].is_null()) run.json.Set("content", "");
    std::string& text = *run.json.Find("content")->string();
    text.append("\n\n").append(ContentOf(message.json));
    run.trusted &= message.trusted;
    run.text_lost |= message.text_lost;
  }
  const bool changed = joined.size() < conversation.size();
  conversation = std::move(joined);
  return changed;
}

bool JoinLostInstructions(Conversation& conversation) {
  return JoinRuns(conversation,
                  [](const ChatMessage& run, const ChatMessage& next) {
                    return IsInstruction(run) && IsInstruction(next) &&
                           (run.text_lost || next.text_lost);
                  });
}

// For templates that cut an answer at a "</think>" that it only mentions.
bool GuardLostAnswers(Conversation& conversation) {
  bool changed = false;
  for (ChatMessage& message : conversation) {
    if (!message.text_lost || !message.IsAllAnswer()) continue;
    changed |= std::exchange(message.trusted, false);
  }
  return changed;
}

// For templates that write a message's text or its calls, but not both. Some of
// them also want a user's turn between two of the assistant's.
template <bool kWithUserTurn>
bool SeparateTextFromCalls(Conversation& conversation) {
  Conversation result;
  for (ChatMessage& message : conversation) {
    if ((message.text_lost || message.call_lost) && HasCalls(message) &&
        !ContentOf(message.json).empty()) {
      result.push_back(
          PartOf(message, message.role(), message.json["content"]));
      if (kWithUserTurn) {
        result.push_back(PartOf(message, "user", ""));
        // Mistral's template writes the tools before every user message that
        // equals the last one, so make this one differ.
        result.back().json.Set("index", message.index);
      }
      message.json.Remove("content");
    }
    result.push_back(std::move(message));
  }
  const bool changed = result.size() > conversation.size();
  conversation = std::move(result);
  return changed;
}

// Takes the tool messages between `caller` and `end`, and groups them by the
// call of `conversation[caller]` that they answer: by id, or else in order.
std::vector<Conversation> TakeResults(Conversation& conversation, size_t caller,
                                      size_t end) {
  const std::span<Json> calls = CallsOf(conversation[caller].json);
  std::map<std::string, size_t> by_id;
  for (size_t i = 0; i < calls.size(); ++i) {
    by_id.try_emplace(calls[i]["id"].Dump(), i);
  }
  std::vector<Conversation> results(calls.size());
  for (size_t i = caller + 1; i < end; ++i) {
    const Json& id = conversation[i].json["tool_call_id"];
    const auto found = id.is_null() ? by_id.end() : by_id.find(id.Dump());
    const size_t in_turn = std::min(i - caller, calls.size()) - 1;
    results[found != by_id.end() ? found->second : in_turn].push_back(
        std::move(conversation[i]));
  }
  return results;
}

// For templates that write only a message's first call.
bool SeparateCalls(Conversation& conversation) {
  Conversation result;
  for (size_t i = 0; i < conversation.size();) {
    ChatMessage& message = conversation[i];
    size_t end = i + 1;
    if (!message.call_lost || CallsOf(message.json).size() < 2) {
      result.push_back(std::move(message));
      i = end;
      continue;
    }
    while (end < conversation.size() && conversation[end].role() == "tool") {
      ++end;
    }
    std::vector<Conversation> results = TakeResults(conversation, i, end);
    Json::Array calls = std::move(*message.json.Find("tool_calls")->array());
    const ChatMessage blank = PartOf(message, message.role(), "");
    for (size_t call = 0; call < calls.size(); ++call) {
      result.push_back(call == 0 ? message : blank);
      result.back().json.Set("tool_calls", Json::Array{calls[call]});
      std::ranges::move(results[call], std::back_inserter(result));
    }
    i = end;
  }
  const bool changed = result.size() > conversation.size();
  conversation = std::move(result);
  return changed;
}

// Writes the calls in Hermes' style, which is also the default for parsing the
// model's output.
bool MoveCallsIntoContent(ChatMessage& message) {
  if (!HasCalls(message)) return false;
  std::string text(ContentOf(message.json));
  for (Json& call : CallsOf(message.json)) {
    Json& function = FunctionOf(call);
    const Json& arguments = function["arguments"];
    std::string written =
        arguments.string() != nullptr ? *arguments.string() : arguments.Dump();
    if (arguments.is_null() || written.empty()) written = "{}";
    text += fmt::format(
        "{}<tool_call>\n{{\"name\": {}, \"arguments\": {}}}\n</tool_call>",
        text.empty() ? "" : "\n", function["name"].Dump(), written);
  }
  message.json.Set("content", std::move(text));
  message.json.Remove("tool_calls");
  message.trusted = false;  // Arguments often quote a user or a tool.
  return true;
}

bool WriteLostCallsAsText(Conversation& conversation) {
  bool changed = false;
  for (ChatMessage& message : conversation) {
    if (message.call_lost) changed |= MoveCallsIntoContent(message);
  }
  return changed;
}

// Turns lost text into a user message, which every template writes. Adjacent
// user messages are joined, since many templates want roles to alternate.
bool GiveLostTextToUser(Conversation& conversation) {
  bool changed = false;
  for (ChatMessage& message : conversation) {
    if (!message.text_lost || message.role() == "assistant") continue;
    if (message.role() == "tool") {
      message.json.Set("content",
                       fmt::format("<tool_response>\n{}\n</tool_response>",
                                   ContentOf(message.json)));
    }
    changed |= message.role() != "user";
    message.json.Set("role", "user");
  }
  changed |= JoinRuns(conversation,
                      [](const ChatMessage& run, const ChatMessage& next) {
                        return run.role() == "user" && next.role() == "user" &&
                               (run.text_lost || next.text_lost);
                      });
  return changed;
}

// For templates that refuse a result whose call has become text.
bool WriteToolUseAsText(Conversation& conversation) {
  WriteCallsAsText(conversation);
  for (ChatMessage& message : conversation) {
    message.text_lost |= message.role() == "tool";
  }
  GiveLostTextToUser(conversation);
  return true;
}

constexpr std::array<Repair, 8> kRepairs = {GuardLostAnswers,
                                            JoinLostInstructions,
                                            SeparateCalls,
                                            SeparateTextFromCalls<false>,
                                            SeparateTextFromCalls<true>,
                                            WriteLostCallsAsText,
                                            GiveLostTextToUser,
                                            WriteToolUseAsText};

}  // namespace

std::span<const Repair> Repairs() { return kRepairs; }

bool JoinInstructions(Conversation& conversation) {
  return JoinRuns(conversation,
                  [](const ChatMessage& run, const ChatMessage& next) {
                    return IsInstruction(run) && IsInstruction(next);
                  });
}

void WriteCallsAsText(Conversation& conversation) {
  for (ChatMessage& message : conversation) MoveCallsIntoContent(message);
}

}  // namespace quire::scheduler
