#include "scheduler/text/output/tool_call_reader.h"

#include <utility>

#include "common/json/tree.h"
#include "scheduler/text/output/marker_finder.h"

namespace quire::scheduler {

ToolCallReader::ToolCallReader(int index, std::string markup,
                               bool needs_arguments)
    : index_(index),
      needs_arguments_(needs_arguments),
      unused_(std::move(markup)) {}

ToolCallReader::Result ToolCallReader::Read(
    char byte, std::vector<ToolCallPiece>& pieces) {
  if (state_ == State::kAfterValue && byte == '}') {
    if (!arguments_ && !needs_arguments_) arguments_ = "{}";
    Emit(pieces);
    if (!is_call_) return Result::kMalformed;
    unused_.clear();
    return Result::kEnded;
  }
  const bool well_formed =
      state_ == State::kInArguments ? ReadArguments(byte)
      : state_ == State::kInKey || state_ == State::kInString
          ? ReadString(byte)
          : ReadPunctuation(byte);
  if (!well_formed) return Result::kMalformed;
  unused_ += byte;
  Emit(pieces);
  return Result::kMore;
}

bool ToolCallReader::ReadPunctuation(char byte) {
  if (IsJsonSpace(byte)) return true;
  const auto moves = [&](State from, char wanted, State to) {
    if (state_ != from || byte != wanted) return false;
    state_ = to;
    return true;
  };
  if (field_ == Field::kArguments &&
      moves(State::kBeforeValue, '{', State::kInArguments)) {
    arguments_.emplace();
    return ReadArguments(byte);
  }
  literal_ = "\"";
  return moves(State::kBeforeObject, '{', State::kBeforeKey) ||
         moves(State::kBeforeKey, '"', State::kInKey) ||
         moves(State::kBeforeColon, ':', State::kBeforeValue) ||
         moves(State::kBeforeValue, '"', State::kInString) ||
         moves(State::kAfterValue, ',', State::kBeforeKey);
}

bool ToolCallReader::ReadString(char byte) {
  literal_ += byte;
  if (!EndsString(byte)) return true;
  const absl::StatusOr<Json> json = Json::Parse(literal_, "a string");
  if (!json.ok()) return false;
  return state_ == State::kInKey ? TakeKey(*json->string())
                                 : TakeValue(*json->string());
}

bool ToolCallReader::ReadArguments(char byte) {
  if (in_string_) {
    in_string_ = !EndsString(byte);
  } else if (byte == '<') {  // The closing tag, with brackets still open.
    return false;
  } else if (byte == '"') {
    in_string_ = true;
  } else if (byte == '{') {
    ++depth_;
  } else if (byte == '}' && --depth_ == 0) {
    state_ = State::kAfterValue;
  }
  *arguments_ += byte;
  return true;
}

bool ToolCallReader::TakeKey(const std::string& key) {
  state_ = State::kBeforeColon;
  if (key == "name") {
    field_ = Field::kName;
    return name_.empty();
  }
  if (key == "arguments" || key == "parameters") {
    field_ = Field::kArguments;
    return !arguments_;
  }
  field_ = Field::kIgnored;
  return key == "type" || key == "id";
}

bool ToolCallReader::TakeValue(std::string value) {
  state_ = State::kAfterValue;
  if (field_ == Field::kName) {
    name_ = std::move(value);
  } else if (field_ == Field::kArguments) {  // Quoted, as in OpenAI's messages.
    arguments_ = std::move(value);
  }
  return true;
}

bool ToolCallReader::EndsString(char byte) {
  if (std::exchange(escaped_, false)) return false;
  escaped_ = byte == '\\';
  return byte == '"';
}

void ToolCallReader::Emit(std::vector<ToolCallPiece>& pieces) {
  if (name_.empty() || !arguments_ || (is_call_ && arguments_->empty())) return;
  if (pieces.empty() || pieces.back().index != index_) {
    pieces.push_back({.index = index_, .name = is_call_ ? "" : name_});
  }
  pieces.back().arguments += *arguments_;
  arguments_->clear();
  unused_.clear();
  is_call_ = true;
}

}  // namespace quire::scheduler
