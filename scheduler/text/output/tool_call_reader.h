#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_CALL_READER_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_CALL_READER_H_

#include <optional>
#include <string>
#include <vector>

#include "scheduler/text/output/output_parser.h"

namespace quire::scheduler {

// Reads one {"name": ..., "arguments": {...}}, a byte at a time. The object
// counts as a call once it has a name and the start of its arguments. The
// arguments are streamed as they come, so only their braces and quotes are
// tracked.
class ToolCallReader {
 public:
  enum class Result { kMore, kEnded, kMalformed };

  // `markup` is the text that introduced the object. If `needs_arguments`, an
  // object with only a name is no call.
  ToolCallReader(int index, std::string markup, bool needs_arguments);

  // On kMalformed, `byte` is not consumed. Do not call again after kMalformed
  // or kEnded.
  Result Read(char byte, std::vector<ToolCallPiece>& pieces);

  bool is_call() const { return is_call_; }
  // The text that has been read and has not become part of a call.
  const std::string& unused() const { return unused_; }

 private:
  enum class State {
    kBeforeObject,
    kBeforeKey,
    kInKey,
    kBeforeColon,
    kBeforeValue,
    kInString,
    kInArguments,
    kAfterValue,
  };
  enum class Field { kName, kArguments, kIgnored };

  // These return whether the text is still well-formed.
  bool ReadPunctuation(char byte);
  bool ReadString(char byte);
  bool ReadArguments(char byte);
  bool TakeKey(const std::string& key);
  bool TakeValue(std::string value);

  // Whether `byte`, inside a string, is the quote that ends it.
  bool EndsString(char byte);
  void Emit(std::vector<ToolCallPiece>& pieces);

  int index_;
  bool needs_arguments_;
  bool is_call_ = false;
  State state_ = State::kBeforeObject;
  Field field_ = Field::kIgnored;
  std::string unused_;
  std::string literal_;  // The key or string value so far, with its quotes.
  std::string name_;
  std::optional<std::string> arguments_;  // The part not yet emitted.
  bool escaped_ = false;
  // These two track the position inside the arguments.
  bool in_string_ = false;
  size_t depth_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_CALL_READER_H_
