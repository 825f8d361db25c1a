#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_SET_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_SET_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/json/tree.h"
#include "scheduler/text/chat/chat_prompt.h"
#include "scheduler/text/output/argument_types.h"
#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {

// The calls that one request's output may make. It keeps no schemas.
class ToolSet {
 public:
  static constexpr size_t kMaxNameBytes = 256;

  struct Tool {
    std::string name;
    size_t index = 0;  // In the request's list.
    bool strict = false;
    ArgumentTypes arguments;  // Empty unless the format needs them.
  };
  // By their names as the format spells them.
  using Tools = std::map<std::string, Tool, std::less<>>;

  // `tools` is ChatPrompt's. An error names the request's field.
  static absl::StatusOr<std::shared_ptr<const ToolSet>> Create(
      const ToolFormat& format, const Json& tools, const ToolChoice& choice);

  // The object that has a tool's name and parameters: its "function", or
  // itself.
  static JsonReader FunctionOf(const JsonReader& tool);

  const Tools& tools() const { return tools_; }
  bool required() const { return required_; }
  bool parallel() const { return parallel_; }

 private:
  Tools tools_;
  bool required_ = false;
  bool parallel_ = true;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_SET_H_
