#include "scheduler/text/chat/loss_probe.h"

#include <algorithm>
#include <string>

#include "scheduler/text/unicode.h"

namespace quire::scheduler {

LossProbe::LossProbe(const Markers& markers, Json::Array& messages)
    : markers_(markers) {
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

std::vector<Loss> LossProbe::Read(std::string_view rendered,
                                  const Conversation& conversation) const {
  std::vector<Loss> losses;
  std::vector<bool> seen(next_);
  markers_.Remove(rendered, [&seen](uint32_t number, size_t /*offset*/) {
    if (number < seen.size()) seen[number] = true;
  });
  for (size_t i = 0; i < conversation.size(); ++i) {
    const ChatMessage& message = conversation[i];
    const auto first = seen.begin() + starts_[i];
    const auto end = seen.begin() + starts_[i + 1];
    // A template may take an assistant's thoughts out of its text.
    const bool may_cut =
        message.role() == "assistant" && !message.IsAllAnswer();
    const bool kept = may_cut ? first[0] || first[1] : first[0] && first[1];
    losses.push_back({.text = has_text_[i] && !kept,
                      .call = std::find(first + 2, end, false) != end});
  }
  return losses;
}

// The marker goes in the arguments if there are any, since some templates
// write a call's id in place of its name.
void LossProbe::MarkCall(Json& function) {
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

}  // namespace quire::scheduler
