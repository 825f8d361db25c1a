#include "scheduler/text/chat/chat_repairs.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/status.h"
#include "scheduler/text/chat/call_results.h"

namespace quire::scheduler {
namespace {

// While it works, a repair takes up to this many times the memory of the
// conversation, which is included.
constexpr size_t kCopiesWhileRepairing = 5;

using Filter = absl::FunctionRef<bool(const ChatMessage&)>;

bool Any(const ChatMessage& /*message*/) { return true; }

bool HasCalls(const ChatMessage& message) {
  const Json::Array* calls = message.json["tool_calls"].array();
  return calls != nullptr && !calls->empty();
}

Json TakeReasoning(ChatMessage& message) {
  message.json.Remove("thinking");
  message.json.Remove("reasoning");
  return message.json.Remove("reasoning_content");
}

// A message that is added beside `origin`.
ChatMessage Beside(const ChatMessage& origin, std::string_view role,
                   std::string_view content = "") {
  return {Json::Object{{"role", role}, {"content", content}}, origin.index,
          origin.trusted};
}

// Appends each message to the one before it, where `joins` says so.
bool JoinRuns(
    Conversation& conversation,
    absl::FunctionRef<bool(const ChatMessage& run, const ChatMessage& next)>
        joins) {
  Conversation joined;
  for (ChatMessage& message : conversation) {
    if (joined.empty() || HasCalls(joined.back()) ||
        !joins(joined.back(), message)) {
      joined.push_back(std::move(message));
      continue;
    }
    ChatMessage& run = joined.back();
    run.Append("\n\n", ContentOf(message.json), message.guarded);
    if (HasCalls(message)) {
      run.json.Set("tool_calls", message.json.Remove("tool_calls"));
    }
    run.text_lost |= message.text_lost;
  }
  const bool changed = joined.size() < conversation.size();
  conversation = std::move(joined);
  return changed;
}

bool JoinLostInstructions(Conversation& conversation) {
  return JoinRuns(conversation,
                  [](const ChatMessage& run, const ChatMessage& next) {
                    return run.IsInstruction() && next.IsInstruction() &&
                           (run.text_lost || next.text_lost);
                  });
}

// For templates that cut an answer at a "</think>" that it only mentions.
bool GuardLostAnswers(Conversation& conversation) {
  bool changed = false;
  for (ChatMessage& message : conversation) {
    if (!message.text_lost || !message.IsAllAnswer()) continue;
    changed |= std::exchange(message.trusted, false);
    message.GuardContent();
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
          Beside(message, message.role(), ContentOf(message.json)));
      result.back().guarded = std::exchange(message.guarded, {});
      if (kWithUserTurn) {
        result.push_back(Beside(message, "user"));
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

// For templates that write, or accept, only one call in a message. Each call is
// followed by its results.
bool SeparateCalls(Conversation& conversation, Filter chosen) {
  Conversation result;
  for (size_t i = 0; i < conversation.size();) {
    ChatMessage& message = conversation[i];
    if (!chosen(message) || CallsOf(message.json).size() < 2) {
      result.push_back(std::move(conversation[i++]));
      continue;
    }
    std::vector<Conversation> results(CallsOf(message.json).size());
    for (const size_t call : MatchResults(conversation, i++)) {
      results[call].push_back(std::move(conversation[i++]));
    }
    Json::Array calls = std::move(*message.json.Find("tool_calls")->array());
    const ChatMessage blank = Beside(message, message.role());
    for (size_t call = 0; call < calls.size(); ++call) {
      result.push_back(call == 0 ? message : blank);
      result.back().json.Set("tool_calls", Json::Array{calls[call]});
      std::ranges::move(results[call], std::back_inserter(result));
    }
  }
  const bool changed = result.size() > conversation.size();
  conversation = std::move(result);
  return changed;
}

bool IsCallLost(const ChatMessage& message) { return message.call_lost; }

bool WriteCallsAsText(const ToolFormat& format, Conversation& conversation,
                      Filter chosen) {
  bool changed = false;
  for (ChatMessage& message : conversation) {
    if (chosen(message)) changed |= MoveCallsIntoContent(format, message);
  }
  return changed;
}

// Turns the chosen messages into user messages, which every template writes.
// They are joined to those beside them, since many templates want roles to
// alternate. An assistant's message stays one.
bool GiveToUser(Conversation& conversation, Filter chosen) {
  bool changed = false;
  for (ChatMessage& message : conversation) {
    // From here on, the flag says which messages were chosen.
    message.text_lost = chosen(message) && message.role() != "assistant";
    if (!message.text_lost) continue;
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

bool IsResult(const ChatMessage& message) { return message.role() == "tool"; }

bool IsTextLost(const ChatMessage& message) { return message.text_lost; }

// As GiveToUser, for messages that may be results.
bool ReportAsUser(ToolWording wording, Conversation& conversation,
                  Filter chosen) {
  bool changed = false;
  for (size_t i = 0; i < conversation.size(); ++i) {
    ChatMessage& message = conversation[i];
    message.text_lost = chosen(message);
    if (!message.text_lost || !IsResult(message)) continue;
    const bool last =
        i + 1 == conversation.size() || !IsResult(conversation[i + 1]);
    ReportResultAsUser(wording, message, last);
    changed = true;
  }
  return GiveToUser(conversation, IsTextLost) || changed;
}

// For templates that have no system message.
bool GiveInstructionsToUser(Conversation& conversation) {
  return GiveToUser(conversation, [](const ChatMessage& message) {
    return message.IsInstruction();
  });
}

// For templates that take one only at the start. Moving it there would make
// every turn's prompt differ from the last, and so defeat the prefix cache.
bool GiveLaterInstructionsToUser(Conversation& conversation) {
  bool begun = false;
  return GiveToUser(conversation, [&begun](const ChatMessage& message) {
    begun |= !message.IsInstruction();
    return begun && message.IsInstruction();
  });
}

bool JoinInstructions(Conversation& conversation) {
  return JoinRuns(conversation,
                  [](const ChatMessage& run, const ChatMessage& next) {
                    return run.IsInstruction() && next.IsInstruction();
                  });
}

// For templates that take text or reasoning beside a call, but not both. They
// write either as reasoning, and only until the assistant next answers.
bool FoldReasoningBesideCalls(Conversation& conversation) {
  bool changed = false;
  bool answered = false;
  for (size_t i = conversation.size(); i-- > 0;) {
    ChatMessage& message = conversation[i];
    if (message.role() != "assistant") continue;
    answered |= !HasCalls(message);
    if (!HasCalls(message) || ContentOf(message.json).empty()) continue;
    const Json reasoning = TakeReasoning(message);
    changed |= !reasoning.is_null();
    if (answered || reasoning.string() == nullptr) continue;
    const Json text = message.json.Remove("content");
    const std::vector<TextRange> guarded = std::exchange(message.guarded, {});
    message.Append("", *reasoning.string());
    message.Append("\n\n", *text.string(), guarded);
  }
  return changed;
}

// The last message stays, since the request may continue it.
bool DropBlankAnswers(Conversation& conversation) {
  const auto last = std::prev(conversation.end());
  const auto end =
      std::remove_if(conversation.begin(), last, [](const ChatMessage& one) {
        return one.role() == "assistant" && !HasCalls(one) &&
               ContentOf(one.json).empty();
      });
  const bool changed = end != last;
  conversation.erase(end, last);
  return changed;
}

bool JoinTurns(Conversation& conversation) {
  return JoinRuns(conversation,
                  [](const ChatMessage& run, const ChatMessage& next) {
                    return run.role() == next.role() &&
                           (run.role() == "user" || run.role() == "assistant");
                  });
}

// For templates that want the user to speak first, and the assistant to answer
// a result before the user speaks again. Some refuse an empty answer.
bool AddMissingTurns(Conversation& conversation) {
  Conversation result;
  bool asked = false;
  for (ChatMessage& message : conversation) {
    const bool is_user = message.role() == "user";
    if (!asked && !is_user && !message.IsInstruction()) {
      result.push_back(Beside(message, "user"));
    }
    if (asked && is_user &&
        (IsResult(result.back()) || HasCalls(result.back()))) {
      result.push_back(Beside(message, "assistant", "OK."));
    }
    asked |= !message.IsInstruction();
    result.push_back(std::move(message));
  }
  const bool changed = result.size() > conversation.size();
  conversation = std::move(result);
  return changed;
}

// For templates that refuse a result whose call is missing or has become text.
Repair AllToolUseAsText(ToolWording wording) {
  return [wording](Conversation& conversation) {
    const bool had_calls = WriteCallsAsText(wording.format, conversation, Any);
    return ReportAsUser(wording, conversation,
                        [](const ChatMessage& message) {
                          return IsResult(message) || message.text_lost;
                        }) ||
           had_calls;
  };
}

}  // namespace

absl::StatusOr<bool> ApplyRepair(const Repair& repair,
                                 Conversation& conversation,
                                 MemoryCharge& charge) {
  const size_t bytes = MemoryBytesOf(conversation);
  QUIRE_RETURN_IF_ERROR(charge.meter().Spend(bytes));
  QUIRE_RETURN_IF_ERROR(charge.Resize(kCopiesWhileRepairing * bytes));
  const bool changed = repair(conversation);
  QUIRE_RETURN_IF_ERROR(charge.Resize(MemoryBytesOf(conversation)));
  return changed;
}

std::vector<Repair> LossRepairs(ToolWording wording) {
  return {GuardLostAnswers,
          JoinLostInstructions,
          [](Conversation& all) { return SeparateCalls(all, IsCallLost); },
          SeparateTextFromCalls<false>,
          SeparateTextFromCalls<true>,
          [wording](Conversation& all) {
            return WriteCallsAsText(wording.format, all, IsCallLost);
          },
          [wording](Conversation& all) {
            return ReportAsUser(wording, all, IsTextLost);
          },
          AllToolUseAsText(wording)};
}

std::vector<Repair> RefusalRepairs(ToolWording wording) {
  return {AllToolUseAsText(wording),
          GiveInstructionsToUser,
          GiveLaterInstructionsToUser,
          JoinInstructions,
          RegularizeCalls,
          [](Conversation& all) { return SeparateCalls(all, Any); },
          DropBlankAnswers,
          JoinTurns,
          FoldReasoningBesideCalls,
          AddMissingTurns};
}

Repair ToolUseAsText(ToolWording wording, bool with_results) {
  return [wording, with_results](Conversation& conversation) {
    if (!WriteCallsAsText(wording.format, conversation, Any)) return false;
    if (with_results) ReportAsUser(wording, conversation, IsResult);
    return true;
  };
}

}  // namespace quire::scheduler
