#include "scheduler/text/output/output_parser.h"

#include <algorithm>
#include <optional>

#include "scheduler/text/output/marker_finder.h"
#include "scheduler/text/output/tool_call_reader.h"

namespace quire::scheduler {
namespace {

constexpr std::string_view kOpenThink = "<think>";
constexpr std::string_view kCloseThink = "</think>";
constexpr std::string_view kOpenCall = "<tool_call>";
constexpr std::string_view kCloseCall = "</tool_call>";
constexpr std::string_view kPythonTag = "<|python_tag|>";

// Splits what follows the reasoning into content and tool calls.
class AnswerParser {
 public:
  explicit AnswerParser(ToolCallStyle style)
      : style_(style),
        opening_(hermes() ? kOpenCall : kPythonTag),
        bare_call_possible_(style == ToolCallStyle::kLlama3Json) {}

  void Add(char byte, ParsedOutput& out) {
    if (style_ == ToolCallStyle::kNone) {
      out.content += byte;
    } else if (call_) {
      AddToCall(byte, out);
    } else if (expects_closing_) {
      AddToClosing(byte, out);
    } else {
      AddToText(byte, out);
    }
  }

  void Finish(ParsedOutput& out) {
    if (call_) EndCall(out);
    if (closing_.in_marker()) out.content += closing_.Take();
    if (opening_.in_marker() || !after_call_) {
      out.content += separator_ + opening_.Take();
    }
  }

  int num_calls() const {
    return num_calls_ + (call_ && call_->is_call() ? 1 : 0);
  }

 private:
  bool hermes() const { return style_ == ToolCallStyle::kHermes; }

  void AddToText(char byte, ParsedOutput& out) {
    if (bare_call_possible_ && !opening_.in_marker()) {
      if (byte == '{') {
        StartCall();
        return AddToCall(byte, out);
      }
      if (after_call_ && separator_.empty() && (byte == ';' || byte == ',')) {
        separator_ = opening_.Take() + byte;
        return;
      }
    }
    std::string text;
    if (opening_.Search(byte, text)) return StartCall();
    if (!text.empty()) WriteContent(std::exchange(separator_, {}) + text, out);
  }

  void StartCall() {
    call_.emplace(num_calls_, std::exchange(separator_, {}) + opening_.Take(),
                  /*needs_arguments=*/!hermes());
  }

  void AddToCall(char byte, ParsedOutput& out) {
    const ToolCallReader::Result result = call_->Read(byte, out.tool_calls);
    if (result == ToolCallReader::Result::kMore) return;
    EndCall(out);
    if (result == ToolCallReader::Result::kMalformed) Add(byte, out);
  }

  void EndCall(ParsedOutput& out) {
    if (call_->is_call()) {
      ++num_calls_;
      after_call_ = true;
      expects_closing_ = hermes();
      bare_call_possible_ = !hermes();
    }
    const std::string& unused = call_->unused();
    if (!std::all_of(unused.begin(), unused.end(), IsJsonSpace)) {
      WriteContent(unused, out);
    }
    call_.reset();
  }

  void AddToClosing(char byte, ParsedOutput& out) {
    const MarkerFinder::Result result = closing_.Expect(byte);
    if (result == MarkerFinder::Result::kMaybe) return;
    expects_closing_ = false;
    const std::string held = closing_.Take();
    if (result == MarkerFinder::Result::kFound) return;
    for (const char other : held + byte) Add(other, out);
  }

  void WriteContent(std::string_view text, ParsedOutput& out) {
    // After a call, white space is kept only to separate two pieces of content.
    while (after_call_ && !has_content_ && !text.empty() &&
           IsJsonSpace(text[0])) {
      text.remove_prefix(1);
    }
    out.content += text;
    has_content_ = true;
    after_call_ = bare_call_possible_ = false;
  }

  const ToolCallStyle style_;
  MarkerFinder opening_;
  MarkerFinder closing_{kCloseCall};
  std::optional<ToolCallReader> call_;
  std::string separator_;  // The ';' or ',' between two of Llama's calls.
  int num_calls_ = 0;
  bool bare_call_possible_;  // Whether a call may start without a marker.
  bool expects_closing_ = false;
  bool after_call_ = false;  // Whether no content has followed the last call.
  bool has_content_ = false;
};

}  // namespace

// Takes the reasoning off the front, and leaves the rest to an AnswerParser.
class OutputParser::Machine {
 public:
  explicit Machine(const OutputFormat& format)
      : starts_in_reasoning_(format.starts_in_reasoning),
        part_(format.reasoning || starts_in_reasoning_ ? Part::kStart
                                                       : Part::kAnswer),
        answer_(format.tool_calls) {}

  void Add(char byte, ParsedOutput& out) {
    if (after_marker_ && IsJsonSpace(byte)) return;
    after_marker_ = false;
    if (part_ == Part::kAnswer) return answer_.Add(byte, out);
    if (part_ == Part::kReasoning) {
      if (closing_.Search(byte, out.reasoning))
        PassMarker(closing_, Part::kAnswer);
      return;
    }
    const MarkerFinder::Result result = opening_.Expect(byte);
    if (result == MarkerFinder::Result::kFound) {
      PassMarker(opening_, Part::kReasoning);
    } else if (result == MarkerFinder::Result::kAbsent) {
      StartWithoutMarker(out);
      Add(byte, out);
    }
  }

  void Finish(ParsedOutput& out) {
    if (part_ == Part::kStart) StartWithoutMarker(out);
    out.reasoning += closing_.Take();
    answer_.Finish(out);
  }

  int num_calls() const { return answer_.num_calls(); }

 private:
  enum class Part { kStart, kReasoning, kAnswer };

  void PassMarker(MarkerFinder& finder, Part next) {
    finder.Take();
    part_ = next;
    after_marker_ = true;
  }

  void StartWithoutMarker(ParsedOutput& out) {
    part_ = starts_in_reasoning_ ? Part::kReasoning : Part::kAnswer;
    std::string held = opening_.Take();
    // A space may continue the prompt's last sentence, so it stays.
    if (starts_in_reasoning_) held.erase(0, held.find_first_not_of('\n'));
    for (const char byte : held) Add(byte, out);
  }

  const bool starts_in_reasoning_;
  Part part_;
  bool after_marker_ = false;
  MarkerFinder opening_{kOpenThink};
  MarkerFinder closing_{kCloseThink};
  AnswerParser answer_;
};

std::vector<std::string_view> MarkersOf(const OutputFormat& format) {
  std::vector<std::string_view> markers;
  if (format.reasoning || format.starts_in_reasoning)
    markers = {kOpenThink, kCloseThink};
  if (format.tool_calls == ToolCallStyle::kHermes) {
    markers.push_back(kOpenCall);
    markers.push_back(kCloseCall);
  } else if (format.tool_calls == ToolCallStyle::kLlama3Json) {
    markers.push_back(kPythonTag);
  }
  return markers;
}

bool LeavesReasoningOpen(std::string_view text) {
  const size_t open = text.rfind(kOpenThink);
  return open != std::string_view::npos &&
         text.find(kCloseThink, open) == std::string_view::npos;
}

void ParsedOutput::Append(const ParsedOutput& later) {
  reasoning += later.reasoning;
  content += later.content;
  for (const ToolCallPiece& piece : later.tool_calls) {
    if (!tool_calls.empty() && tool_calls.back().index == piece.index) {
      tool_calls.back().arguments += piece.arguments;
    } else {
      tool_calls.push_back(piece);
    }
  }
}

OutputParser::OutputParser(OutputFormat format)
    : machine_(std::make_unique<Machine>(format)) {}
OutputParser::OutputParser(OutputParser&&) noexcept = default;
OutputParser& OutputParser::operator=(OutputParser&&) noexcept = default;
OutputParser::~OutputParser() = default;

void OutputParser::Add(std::string_view text, ParsedOutput& out) {
  for (const char byte : text) machine_->Add(byte, out);
}

void OutputParser::Finish(ParsedOutput& out) { machine_->Finish(out); }

int OutputParser::num_tool_calls() const { return machine_->num_calls(); }

}  // namespace quire::scheduler
