#include "scheduler/text/chat/chat_renderer.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/error_details.h"
#include "common/status.h"
#include "common/text.h"
#include "scheduler/text/chat/chat_repairs.h"
#include "scheduler/text/chat/loss_probe.h"
#include "scheduler/text/chat/markers.h"
#include "scheduler/text/tokenizer/components.h"
#include "scheduler/text/unicode.h"

namespace quire::scheduler {
namespace {

// This text is appended to the last message, to find where the template ends
// that message. The space shows whether the template trims. transformers uses
// the same text.
constexpr std::string_view kEndMark = "CONTINUE_FINAL_MESSAGE_TAG ";

// Templates disagree on what a message looks like.
struct Form {
  enum class Blank { kAsGiven, kEmpty, kNull };

  Blank blank;  // The content of a message that has none.
  bool arguments_as_text;
};

// The forms to try, in order. The first is the one that transformers uses.
constexpr std::array<Form, 5> kForms = {{{Form::Blank::kAsGiven, false},
                                         {Form::Blank::kEmpty, false},
                                         {Form::Blank::kEmpty, true},
                                         {Form::Blank::kNull, false},
                                         {Form::Blank::kNull, true}}};

// Gives a message that has no content the form `blank`. Returns whether the
// result is one that no earlier form has tried.
bool FillBlank(Form::Blank blank, Json& message) {
  if (blank == Form::Blank::kAsGiven) return false;
  const bool has_calls = !CallsOf(message).empty();
  const bool drops_list = !has_calls && !message["tool_calls"].is_null();
  if (drops_list) message.Remove("tool_calls");
  if (blank == Form::Blank::kNull && has_calls && ContentOf(message).empty()) {
    message.Set("content", nullptr);
    return true;
  }
  const bool fills = message["content"].is_null();
  if (fills) message.Set("content", "");
  return blank == Form::Blank::kEmpty && (fills || drops_list);
}

absl::StatusOr<Json> CopyOf(const Json& json, MemoryCharge& charge) {
  QUIRE_RETURN_IF_ERROR(charge.Add(json.MemoryBytes()));
  return json;
}

size_t PromptBytes(const GuardedText& prompt) {
  return prompt.text.capacity() + prompt.guarded.capacity() * sizeof(TextRange);
}

// Returns the messages in `form`, or null if an earlier form gives the same.
absl::StatusOr<Json> InForm(const Conversation& conversation, Form form,
                            MemoryCharge& charge) {
  QUIRE_RETURN_IF_ERROR(charge.Add(MemoryBytesOf(conversation)));
  Json::Array messages;
  messages.reserve(conversation.size());
  bool filled = false;
  bool has_text_arguments = false;
  for (const ChatMessage& given : conversation) {
    Json& message = messages.emplace_back(given.json);
    filled |= FillBlank(form.blank, message);
    for (Json& call : CallsOf(message)) {
      has_text_arguments |= FunctionOf(call)["arguments"].string() != nullptr;
      if (form.arguments_as_text) continue;
      QUIRE_RETURN_IF_ERROR(ParseArguments(call, charge));
    }
  }
  const bool is_new = form.arguments_as_text
                          ? has_text_arguments
                          : filled || form.blank == Form::Blank::kAsGiven;
  return is_new ? Json(std::move(messages)) : Json();
}

// The result is added to `charge`.
absl::StatusOr<std::string> Render(const ChatRendering& rendering,
                                   const Json::Object& variables,
                                   const Json& messages, MemoryCharge& charge) {
  MemoryCharge scratch(charge.meter());
  Json continued;
  if (rendering.continue_final_message) {
    QUIRE_ASSIGN_OR_RETURN(continued, CopyOf(messages, scratch));
    Json& last = continued.array()->back();
    QUIRE_ASSIGN_OR_RETURN(std::string content,
                           Joined(ContentOf(last), kEndMark, scratch));
    last.Set("content", std::move(content));
  }
  absl::StatusOr<std::string> text = rendering.compiled.Render(
      variables, continued.is_null() ? messages : continued, charge.meter());
  if (!text.ok()) return WithContext(text.status(), "the chat template failed");
  QUIRE_RETURN_IF_ERROR(charge.Add(text->size()));
  if (!rendering.continue_final_message) return text;
  const size_t mark = text->rfind(Trimmed(kEndMark));
  if (mark == std::string::npos) {
    return InvalidField(
        "continue_final_message",
        "is set, but the chat template does not write the last message");
  }
  const bool trims = text->compare(mark, kEndMark.size(), kEndMark) != 0;
  text->resize(trims ? SkipSpaceBackward(*text, mark) : mark);
  return text;
}

// Marks the `guarded` parts of `content`. Returns whether any needed it.
absl::StatusOr<bool> MarkContent(const ControlTokens& control,
                                 const Markers& markers,
                                 std::span<const TextRange> guarded,
                                 std::string& content, MemoryCharge& charge) {
  if (guarded.empty()) return false;
  if (guarded[0].end - guarded[0].begin == content.size()) {
    return control.MarkText(markers, content, charge);
  }
  // The result, which may double as it grows, and one part.
  QUIRE_RETURN_IF_ERROR(charge.Add(3 * content.size()));
  std::string result;
  size_t done = 0;
  bool marked = false;
  for (const TextRange range : guarded) {
    std::string part = content.substr(range.begin, range.end - range.begin);
    QUIRE_ASSIGN_OR_RETURN(const bool in_part,
                           control.MarkText(markers, part, charge));
    marked |= in_part;
    result.append(content, done, range.begin - done).append(part);
    done = range.end;
  }
  content = std::move(result.append(content, done));
  return marked;
}

// Marks the text that users and tools wrote. Returns whether any needed it.
absl::StatusOr<bool> MarkUntrusted(const ControlTokens& control,
                                   const Markers& markers,
                                   const Conversation& conversation,
                                   Json::Array& messages,
                                   MemoryCharge& charge) {
  bool marked = false;
  for (size_t i = 0; i < messages.size(); ++i) {
    for (auto& [name, value] : *messages[i].object()) {
      const bool is_reasoning = name == "thinking" || name == "reasoning" ||
                                name == "reasoning_content";
      // NormalizeMessages has checked the role.
      if (name == "role" || (is_reasoning && conversation[i].trusted)) continue;
      std::string* text = value.string();
      QUIRE_ASSIGN_OR_RETURN(
          const bool in_field,
          text == nullptr ? control.Mark(markers, value, charge)
          : name == "content"
              ? MarkContent(control, markers, conversation[i].guarded, *text,
                            charge)
              : control.MarkText(markers, *text, charge));
      marked |= in_field;
    }
  }
  return marked;
}

absl::StatusOr<std::vector<Loss>> FindLosses(const ChatRendering& rendering,
                                             const Markers& markers,
                                             const Conversation& conversation,
                                             const Json& messages) {
  MemoryCharge charge(rendering.limits.meter);
  // The copy, and then each string's marked successor, which may be twice as
  // large.
  QUIRE_RETURN_IF_ERROR(charge.Add(3 * messages.MemoryBytes()));
  Json probe_messages = messages;
  const LossProbe probe(markers, *probe_messages.array());
  QUIRE_RETURN_IF_ERROR(charge.Resize(probe_messages.MemoryBytes()));
  const auto probed =
      Render(rendering, rendering.variables, probe_messages, charge);
  // A template that refuses the markers has at least looked at what they mark.
  if (!probed.ok()) return std::vector<Loss>(conversation.size());
  QUIRE_RETURN_IF_ERROR(charge.Add(probed->size()));
  return probe.Read(*probed, conversation);
}

struct Attempt {
  size_t CountLosses() const {
    size_t count = 0;
    for (const Loss loss : losses)
      count += size_t{loss.text} + size_t{loss.call};
    return count;
  }

  void NoteLossesIn(Conversation& conversation) const {
    for (size_t i = 0; i < conversation.size(); ++i) {
      conversation[i].text_lost = losses[i].text;
      conversation[i].call_lost = losses[i].call;
    }
  }

  std::vector<Loss> losses;  // One for each message.
  GuardedText prompt;        // Guarded only if nothing was lost.
};

// `charge` counts `messages`.
absl::StatusOr<Attempt> RenderInForm(const ChatRendering& rendering,
                                     const Conversation& conversation,
                                     Json messages, MemoryCharge& charge) {
  Attempt attempt;
  MemoryCharge outputs(charge.meter());
  QUIRE_ASSIGN_OR_RETURN(
      attempt.prompt.text,
      Render(rendering, rendering.variables, messages, outputs));
  const Markers markers(attempt.prompt.text);
  const ControlTokens* control = rendering.control;
  bool marked = false;
  if (control != nullptr) {
    QUIRE_ASSIGN_OR_RETURN(marked,
                           MarkUntrusted(*control, markers, conversation,
                                         *messages.array(), charge));
    QUIRE_RETURN_IF_ERROR(charge.Resize(messages.MemoryBytes()));
  }
  QUIRE_ASSIGN_OR_RETURN(
      attempt.losses, FindLosses(rendering, markers, conversation, messages));
  if (control == nullptr || attempt.CountLosses() > 0) return attempt;

  Json::Object variables;
  QUIRE_RETURN_IF_ERROR(charge.MakeRoom(variables, rendering.variables.size()));
  for (const auto& [name, given] : rendering.variables) {
    QUIRE_RETURN_IF_ERROR(charge.Add(name.size() + given.MemoryBytes()));
    Json& value = variables.emplace_back(name, given).second;
    if (name.ends_with("_token") || !rendering.special_tokens[name].is_null())
      continue;
    QUIRE_ASSIGN_OR_RETURN(const bool in_value,
                           control->Mark(markers, value, charge));
    marked |= in_value;
  }
  if (!marked) return attempt;
  QUIRE_ASSIGN_OR_RETURN(const std::string text,
                         Render(rendering, variables, messages, outputs));
  QUIRE_ASSIGN_OR_RETURN(attempt.prompt,
                         control->Guard(std::move(attempt.prompt.text), text,
                                        markers, rendering.limits));
  return attempt;
}

// Renders in the form that loses the least. The earlier form wins a tie.
absl::StatusOr<Attempt> RenderInBestForm(const ChatRendering& rendering,
                                         const Conversation& conversation) {
  WorkMeter& meter = rendering.limits.meter;
  std::optional<Attempt> best;
  MemoryCharge best_charge(meter);
  absl::Status first_error;
  for (const Form form : kForms) {
    MemoryCharge charge(meter);
    QUIRE_ASSIGN_OR_RETURN(Json messages, InForm(conversation, form, charge));
    if (messages.is_null()) continue;
    auto attempt =
        RenderInForm(rendering, conversation, std::move(messages), charge);
    // An error of the meter's is no fault of this form.
    QUIRE_RETURN_IF_ERROR(meter.Check());
    first_error.Update(attempt.status());
    if (attempt.ok() &&
        (!best || attempt->CountLosses() < best->CountLosses())) {
      best = *std::move(attempt);
      QUIRE_RETURN_IF_ERROR(best_charge.Resize(PromptBytes(best->prompt)));
    }
    if (best && best->CountLosses() == 0) break;
  }
  if (!best) return first_error;
  return *std::move(best);
}

// Renders a copy of `conversation` that `repair` has changed. If that gives a
// better attempt than `best`, both are replaced. Only the meter's errors are
// returned.
absl::Status TryRepair(const ChatRendering& rendering, const Repair& repair,
                       Conversation& conversation, Attempt& best) {
  MemoryCharge charge(rendering.limits.meter);
  QUIRE_RETURN_IF_ERROR(charge.Add(MemoryBytesOf(conversation)));
  Conversation repaired = conversation;
  QUIRE_ASSIGN_OR_RETURN(const bool changed,
                         ApplyRepair(repair, repaired, charge));
  if (!changed) return absl::OkStatus();
  auto attempt = RenderInBestForm(rendering, repaired);
  if (attempt.ok() && attempt->CountLosses() < best.CountLosses()) {
    best = *std::move(attempt);
    conversation = std::move(repaired);
    best.NoteLossesIn(conversation);
  }
  return charge.meter().Check();
}

// Whether the template takes `conversation` in any form, once `repairs` have
// changed it. `refused` says that it has refused it unchanged. Only the meter's
// errors are returned.
absl::StatusOr<bool> Accepts(const ChatRendering& rendering,
                             const Conversation& conversation, bool refused,
                             std::span<const Repair> repairs) {
  WorkMeter& meter = rendering.limits.meter;
  MemoryCharge held(meter);
  QUIRE_RETURN_IF_ERROR(held.Add(MemoryBytesOf(conversation)));
  Conversation repaired = conversation;
  for (const Repair& repair : repairs) {
    QUIRE_ASSIGN_OR_RETURN(const bool changed,
                           ApplyRepair(repair, repaired, held));
    refused &= !changed;
  }
  if (refused) return false;
  for (const Form form : kForms) {
    MemoryCharge charge(meter);
    QUIRE_ASSIGN_OR_RETURN(const Json messages, InForm(repaired, form, charge));
    if (messages.is_null()) continue;
    if (Render(rendering, rendering.variables, messages, charge).ok()) {
      return true;
    }
    QUIRE_RETURN_IF_ERROR(meter.Check());
  }
  return false;
}

// Applies the repairs without which the template refuses `conversation`.
// Returns whether it now takes it. `charge` comes to count the conversation.
absl::StatusOr<bool> RepairRefusal(const ChatRendering& rendering,
                                   Conversation& conversation,
                                   MemoryCharge& charge) {
  // A template may have several objections, so that no one repair is enough.
  // Start with them all, then do without each that can be spared.
  const std::vector<Repair> all = RefusalRepairs(rendering.wording);
  bool refused = true;
  QUIRE_ASSIGN_OR_RETURN(const bool curable,
                         Accepts(rendering, conversation, refused, all));
  if (!curable) return false;
  for (std::span<const Repair> rest = all; !rest.empty();) {
    const Repair& repair = rest.front();
    rest = rest.subspan(1);
    MemoryCharge copy(charge.meter());
    QUIRE_RETURN_IF_ERROR(copy.Add(MemoryBytesOf(conversation)));
    Conversation repaired = conversation;
    QUIRE_ASSIGN_OR_RETURN(const bool changed,
                           ApplyRepair(repair, repaired, copy));
    if (!changed) continue;
    QUIRE_ASSIGN_OR_RETURN(const bool spared,
                           Accepts(rendering, conversation, refused, rest));
    if (spared) continue;
    refused = false;
    conversation = std::move(repaired);
    QUIRE_RETURN_IF_ERROR(charge.Resize(MemoryBytesOf(conversation)));
  }
  return true;
}

}  // namespace

absl::StatusOr<GuardedText> RenderConversation(const ChatRendering& rendering,
                                               Conversation conversation) {
  absl::StatusOr<Attempt> best = RenderInBestForm(rendering, conversation);
  if (!best.ok()) {
    MemoryCharge charge(rendering.limits.meter);
    QUIRE_ASSIGN_OR_RETURN(const bool cured,
                           RepairRefusal(rendering, conversation, charge));
    if (cured) best = RenderInBestForm(rendering, conversation);
  }
  QUIRE_RETURN_IF_ERROR(best.status());
  if (best->CountLosses() == 0) return std::move(best->prompt);
  best->NoteLossesIn(conversation);
  for (const Repair& repair : LossRepairs(rendering.wording)) {
    if (best->CountLosses() == 0) break;
    // An earlier repair may have made the conversation larger.
    MemoryCharge held(rendering.limits.meter);
    QUIRE_RETURN_IF_ERROR(
        held.Add(PromptBytes(best->prompt) + MemoryBytesOf(conversation)));
    QUIRE_RETURN_IF_ERROR(TryRepair(rendering, repair, conversation, *best));
  }
  for (const ChatMessage& message : conversation) {
    if (!message.text_lost && !message.call_lost) continue;
    return InvalidField(fmt::format("messages[{}]", message.index),
                        "would be lost: the chat template leaves out {}",
                        message.text_lost ? "its text" : "a tool call");
  }
  return std::move(best->prompt);
}

}  // namespace quire::scheduler
