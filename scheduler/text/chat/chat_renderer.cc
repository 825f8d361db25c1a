#include "scheduler/text/chat/chat_renderer.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/error_details.h"
#include "common/status.h"
#include "common/text.h"
#include "scheduler/text/chat/chat_repairs.h"
#include "scheduler/text/chat/markers.h"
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

// Turns arguments from JSON text into an object. Text that is not an object,
// such as a call that was cut off, stays text.
void ParseArguments(Json& arguments) {
  const std::string& text = *arguments.string();
  absl::StatusOr<Json> parsed =
      Json::Parse(text.empty() ? "{}" : text, "arguments");
  if (parsed.ok() && parsed->object() != nullptr)
    arguments = *std::move(parsed);
}

// Returns the messages in `form`, or nothing if an earlier form gives the same.
std::optional<Json::Array> InForm(const Conversation& conversation, Form form) {
  Json::Array messages;
  bool filled = false;
  bool has_text_arguments = false;
  for (const ChatMessage& given : conversation) {
    Json& message = messages.emplace_back(given.json);
    filled |= FillBlank(form.blank, message);
    for (Json& call : CallsOf(message)) {
      Json* arguments = FunctionOf(call).Find("arguments");
      if (arguments == nullptr || arguments->string() == nullptr) continue;
      has_text_arguments = true;
      if (!form.arguments_as_text) ParseArguments(*arguments);
    }
  }
  const bool is_new = form.arguments_as_text
                          ? has_text_arguments
                          : filled || form.blank == Form::Blank::kAsGiven;
  return is_new ? std::optional(std::move(messages)) : std::nullopt;
}

absl::StatusOr<std::string> Render(const ChatRendering& rendering,
                                   const Json::Object& variables,
                                   Json::Array messages) {
  if (rendering.continue_final_message) {
    Json& last = messages.back();
    last.Set("content", std::string(ContentOf(last)).append(kEndMark));
  }
  absl::StatusOr<std::string> text =
      rendering.compiled.Render(variables, std::move(messages));
  if (!text.ok()) return WithContext(text.status(), "the chat template failed");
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

// Marks the text that users and tools wrote. Returns whether any needed it.
bool MarkUntrusted(const ControlTokens& control, const Markers& markers,
                   const Conversation& conversation, Json::Array& messages) {
  bool marked = false;
  for (size_t i = 0; i < messages.size(); ++i) {
    for (auto& [name, value] : *messages[i].object()) {
      const bool is_text = name == "content" || name == "thinking" ||
                           name == "reasoning" || name == "reasoning_content";
      // NormalizeMessages has checked the role.
      if (name == "role" || (is_text && conversation[i].trusted)) continue;
      marked |= value.string() != nullptr
                    ? control.MarkText(markers, *value.string())
                    : control.Mark(markers, value);
    }
  }
  return marked;
}

// Puts a marker at each end of every text, and one in every call, to see which
// of them the template writes.
class LossProbe {
 public:
  LossProbe(const Markers& markers, Json::Array& messages) : markers_(markers) {
    for (Json& message : messages) {
      starts_.push_back(next_);
      const std::string_view content = ContentOf(message);
      has_text_.push_back(SkipSpaceForward(content, 0) < content.size());
      if (has_text_.back()) {
        message.Set("content", markers.Wrap(content, next_, next_ + 1));
      }
      next_ += 2;
      for (Json& call : CallsOf(message)) MarkCall(FunctionOf(call));
    }
    starts_.push_back(next_);
  }

  // Records in `conversation` which texts and calls `rendered` lacks.
  void Read(std::string_view rendered, Conversation& conversation) const {
    std::vector<bool> seen(next_);
    markers_.Remove(rendered, [&seen](uint32_t number, size_t /*offset*/) {
      if (number < seen.size()) seen[number] = true;
    });
    for (size_t i = 0; i < conversation.size(); ++i) {
      ChatMessage& message = conversation[i];
      const auto first = seen.begin() + starts_[i];
      const auto end = seen.begin() + starts_[i + 1];
      // A template may take an assistant's thoughts out of its text.
      const bool may_cut =
          message.role() == "assistant" && !message.IsAllAnswer();
      const bool kept = may_cut ? first[0] || first[1] : first[0] && first[1];
      message.text_lost = has_text_[i] && !kept;
      message.call_lost = std::find(first + 2, end, false) != end;
    }
  }

 private:
  // The marker goes in the arguments if there are any, since some templates
  // write a call's id in place of its name.
  void MarkCall(Json& function) {
    const std::string marker = markers_.Make(next_++);
    Json* arguments = function.Find("arguments");
    Json::Object* fields = arguments != nullptr ? arguments->object() : nullptr;
    if (fields != nullptr && !fields->empty()) {
      fields->front().first += marker;
    } else if (arguments != nullptr && arguments->string() != nullptr) {
      *arguments->string() += marker;
    } else {
      *function.Find("name")->string() += marker;
      if (fields != nullptr) fields->emplace_back(marker, "");
    }
  }

  const Markers& markers_;
  uint32_t next_ = kFirstFreeMarker;
  std::vector<uint32_t> starts_;  // Each message's first marker, then the end.
  std::vector<bool> has_text_;
};

struct Attempt {
  size_t CountLosses() const {
    size_t count = 0;
    for (const ChatMessage& message : conversation) {
      count += size_t{message.text_lost} + size_t{message.call_lost};
    }
    return count;
  }

  Conversation conversation;  // With text_lost and call_lost set.
  GuardedText prompt;         // Guarded only if nothing was lost.
};

absl::StatusOr<Attempt> RenderInForm(const ChatRendering& rendering,
                                     const Conversation& conversation,
                                     Json::Array messages) {
  Attempt attempt = {conversation};
  QUIRE_ASSIGN_OR_RETURN(attempt.prompt.text,
                         Render(rendering, rendering.variables, messages));
  const Markers markers(attempt.prompt.text);
  const ControlTokens* control = rendering.control;
  bool marked = control != nullptr &&
                MarkUntrusted(*control, markers, conversation, messages);
  Json::Array probe_messages = messages;
  const LossProbe probe(markers, probe_messages);
  // A template that refuses the markers has at least looked at what they mark.
  const auto probed =
      Render(rendering, rendering.variables, std::move(probe_messages));
  if (probed.ok()) probe.Read(*probed, attempt.conversation);
  if (control == nullptr || attempt.CountLosses() > 0) return attempt;

  Json::Object variables = rendering.variables;
  for (auto& [name, value] : variables) {
    const bool is_token =
        name.ends_with("_token") || !rendering.special_tokens[name].is_null();
    if (!is_token) marked |= control->Mark(markers, value);
  }
  if (!marked) return attempt;
  QUIRE_ASSIGN_OR_RETURN(const std::string text,
                         Render(rendering, variables, std::move(messages)));
  QUIRE_ASSIGN_OR_RETURN(
      attempt.prompt,
      control->Guard(std::move(attempt.prompt.text), text, markers));
  return attempt;
}

// Renders in the form that loses the least. The earlier form wins a tie.
absl::StatusOr<Attempt> RenderInBestForm(const ChatRendering& rendering,
                                         Conversation conversation) {
  for (ChatMessage& message : conversation) {
    message.text_lost = message.call_lost = false;
  }
  std::optional<Attempt> best;
  absl::Status first_error;
  for (const Form form : kForms) {
    std::optional<Json::Array> messages = InForm(conversation, form);
    if (!messages) continue;
    auto attempt = RenderInForm(rendering, conversation, *std::move(messages));
    first_error.Update(attempt.status());
    if (attempt.ok() &&
        (!best || attempt->CountLosses() < best->CountLosses())) {
      best = *std::move(attempt);
    }
    if (best && best->CountLosses() == 0) break;
  }
  if (!best) return first_error;
  return *std::move(best);
}

}  // namespace

absl::StatusOr<std::string> CompiledTemplate::Render(
    const Json::Object& variables, Json::Array messages) const {
  for (Json& message : messages) {
    if (!reads_parts || message["content"].string() == nullptr) continue;
    Json& content = *message.Find("content");
    Json part = Json::Object{{"type", "text"}};
    part.Set("text", std::move(content));
    content = Json::Array();
    content.array()->push_back(std::move(part));
  }
  const Json list = std::move(messages);
  std::vector<jinja::Variable> all = {{"messages", &list}};
  for (const auto& [name, value] : variables) all.push_back({name, &value});
  return program.Render(all);
}

absl::StatusOr<GuardedText> RenderConversation(const ChatRendering& rendering,
                                               Conversation conversation) {
  absl::StatusOr<Attempt> best = RenderInBestForm(rendering, conversation);
  // Clients send both system and developer messages, but many templates accept
  // only one message of instructions.
  if (!best.ok() && JoinInstructions(conversation)) {
    auto joined = RenderInBestForm(rendering, std::move(conversation));
    if (joined.ok()) best = std::move(joined);
  }
  QUIRE_RETURN_IF_ERROR(best.status());
  for (const Repair repair : Repairs()) {
    if (best->CountLosses() == 0) break;
    Conversation repaired = best->conversation;
    if (!repair(repaired)) continue;
    auto attempt = RenderInBestForm(rendering, std::move(repaired));
    if (attempt.ok() && attempt->CountLosses() < best->CountLosses()) {
      best = std::move(attempt);
    }
  }
  for (const ChatMessage& message : best->conversation) {
    if (!message.text_lost && !message.call_lost) continue;
    return InvalidField(fmt::format("messages[{}]", message.index),
                        "would be lost: the chat template leaves out {}",
                        message.text_lost ? "its text" : "a tool call");
  }
  return std::move(best->prompt);
}

}  // namespace quire::scheduler
