// What one request's output may hold. Its parser and its grammar must be made
// from the same OutputFormat.

#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_FORMAT_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_FORMAT_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {

class ToolSet;

// Where the prompt leaves off.
enum class OutputStart { kFresh, kInReasoning, kInAnswer };

struct OutputFormat {
  // Whether a constrained output can have reasoning. A free one always can.
  bool may_reason() const {
    return start == OutputStart::kInReasoning ||
           (start == OutputStart::kFresh && model_reasons);
  }

  // Null if the output is plain text, as a completion's is.
  const ToolFormat* syntax = nullptr;
  ReasoningMarkers reasoning = kThinkTags;
  bool model_reasons = false;  // Whether the model knows those markers.
  OutputStart start = OutputStart::kFresh;
  std::shared_ptr<const ToolSet> tools;  // Null if calls are not looked for.
  // Whether the answer has an OutputShape, and so has no markup in it.
  bool shaped = false;
  // Whether a ThinkingBudget may close the reasoning at any token. There is
  // then one stretch of reasoning, with no call in it.
  bool budgeted = false;
};

// The format of a model's chats, before any request. `model_has` says whether
// the template or the tokenizer has a marker.
OutputFormat ChatFormat(const ToolFormat& syntax,
                        absl::FunctionRef<bool(std::string_view)> model_has);

// Where an output starts if it follows `turn`, the part of the assistant's turn
// that is in the prompt. Leave out users' text, which could imitate a marker.
OutputStart StartAfter(const OutputFormat& format, std::string_view turn);

// The text to force when a ThinkingBudget is spent. It starts with the marker
// that closes reasoning.
std::string ClosingOfReasoning(const OutputFormat& format);

// The markers that this request's parser looks for. A marker that is a special
// token must not be skipped before the parser sees it.
std::vector<std::string_view> MarkersOf(const OutputFormat& format);

// The markers of any request that has this format's syntax and reasoning.
std::vector<std::string_view> AllMarkersOf(const OutputFormat& format);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_FORMAT_H_
