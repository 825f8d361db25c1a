// Splits a chat model's output into content, reasoning and tool calls.

#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_PARSER_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_PARSER_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/text/output/output_format.h"

namespace quire::scheduler {

// A tool call, or the next piece of one.
struct ToolCallPiece {
  int index = 0;     // Counts the calls of one output.
  std::string name;  // Whole and not empty in a call's first piece; else empty.
  std::string arguments;  // The next part of a JSON object's text.

  bool operator==(const ToolCallPiece&) const = default;
};

// A whole output, or the next part of one.
struct ParsedOutput {
  std::string reasoning;
  std::string content;
  std::vector<ToolCallPiece> tool_calls;  // At most one piece per call.

  bool empty() const {
    return reasoning.empty() && content.empty() && tool_calls.empty();
  }
  // Joins a later part to this one.
  void Append(const ParsedOutput& later);

  bool operator==(const ParsedOutput&) const = default;
};

// The parser of one sequence's text. How the text is cut into pieces does not
// change the joined result, and time is linear in its length. Only markup, and
// the white space beside it, is dropped: what turns out not to be a call is
// content, and a call that is cut off keeps the arguments that it has.
class OutputParser {
 public:
  explicit OutputParser(OutputFormat format = {});
  OutputParser(OutputParser&&) noexcept;
  OutputParser& operator=(OutputParser&&) noexcept;
  ~OutputParser();

  // Takes the next whole UTF-8 characters and appends to `out` what is now
  // certain. Pass a fresh `out` to stream, or the same one to collect.
  void Add(std::string_view text, ParsedOutput& out);
  // Appends what was held back. Call it once, however the output ends.
  void Finish(ParsedOutput& out);

  // If there are any, the finish reason "stop" is reported as "tool_calls".
  int num_tool_calls() const;

  // Whether the text so far ends between the markers of reasoning, or between a
  // call's opening marker and its end.
  bool in_reasoning() const;
  bool in_call() const;

 private:
  class Machine;

  std::unique_ptr<Machine> machine_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_PARSER_H_
