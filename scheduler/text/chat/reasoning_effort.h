// Passes a request's reasoning effort to a template, in terms that it takes.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_REASONING_EFFORT_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_REASONING_EFFORT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/json/tree.h"
#include "scheduler/text/chat/chat_prompt.h"
#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {

class ReasoningEffort {
 public:
  // Renders one question with some further variables.
  using Probe = absl::FunctionRef<absl::StatusOr<std::string>(Json::Object)>;

  ReasoningEffort() = default;
  // Finds out which levels and switches a template takes.
  ReasoningEffort(const ToolFormat& format, Probe probe);

  // The variables that stand for `reasoning_effort` and `enable_thinking`. The
  // request's `kwargs` are to follow them, and so to win.
  absl::StatusOr<Json::Object> VariablesFor(const ChatPrompt& chat) const;

 private:
  std::vector<int> levels_;  // Those that the template takes, ascending.
  std::vector<std::string_view> switches_ = {"enable_thinking"};
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_REASONING_EFFORT_H_
