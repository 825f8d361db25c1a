#include "scheduler/text/output/output_parser.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "scheduler/text/output/argument_reader.h"
#include "scheduler/text/output/markup_cursor.h"
#include "scheduler/text/output/output_graph.h"
#include "scheduler/text/output/tool_set.h"

namespace quire::scheduler {
namespace {

using Edge = OutputGraph::Edge;
using Place = OutputGraph::Place;
using Position = OutputGraph::Position;
using Text = OutputGraph::Text;

// Escaping can make six bytes of one.
constexpr size_t kMaxSpelledNameBytes = 6 * ToolSet::kMaxNameBytes;

// An edge that the held bytes may be the start of.
struct Candidate {
  const Edge* edge = nullptr;
  MarkupCursor cursor;
  std::string name;
  bool escaped = false;
  // Set once the name is whole. `cursor` is then in what follows the name.
  const ToolSet::Tool* tool = nullptr;
};

}  // namespace

// Walks an OutputGraph. Bytes are held while they may be an edge's markup, and
// are read again if they are not. Markup is short, so that takes linear time.
class OutputParser::Machine {
 public:
  explicit Machine(OutputFormat format)
      : format_(std::move(format)), graph_(OutputGraph::Of(format_)) {
    Enter(graph_.start, After::kPrompt);
  }

  void Add(std::string_view text, ParsedOutput& out) {
    for (size_t i = 0; i < text.size(); ++i) {
      if (!is_first_ && openers_.none() && place_->text != Text::kNone)
        return Write(text.substr(i), out);
      Step(text[i], out);
      if (!unread_.empty()) ReadAgain(out);
    }
  }

  void Finish(ParsedOutput& out) {
    if (after_ == After::kCall && is_first_ && HoldsOnlySeparator()) return;
    // A header that is cut off says nothing.
    if (place_->text == Text::kNone && format_.syntax->headers) held_.clear();
    while (!held_.empty()) {
      GiveUp(out);
      ReadAgain(out);
    }
    if (arguments_ != nullptr) {
      arguments_->Finish(json_);
      WriteArguments(out);
    } else if (!space_.empty() && (!is_first_ || after_ == After::kPrompt)) {
      Write("", out);
    }
  }

  int num_calls() const { return num_calls_; }

  bool in_call() const {
    return arguments_ != nullptr || place_->in_call ||
           std::any_of(candidates_.begin(), candidates_.end(), IsOpenCall);
  }

  bool in_reasoning() const {
    return place_->text == Text::kReasoning && !in_call();
  }

 private:
  // What came just before the present place.
  enum class After { kPrompt, kMarker, kCall };

  static bool IsOpenCall(const Candidate& candidate) {
    const Edge& edge = *candidate.edge;
    if (candidate.tool != nullptr) return true;
    return edge.call != nullptr && !edge.needs_name &&
           edge.position != Position::kFirstIfCall &&
           edge.markup.size() - candidate.cursor.remaining() >=
               (edge.trigger_size > 0 ? edge.trigger_size : edge.markup.size());
  }

  void Enter(size_t place, After after) {
    place_ = &graph_.places[place];
    after_ = after;
    is_first_ = true;
    newlines_ = place_->newlines;
    space_.clear();
    held_.clear();
    candidates_.clear();
    openers_.reset();
    for (const Edge& edge : place_->edges) {
      if (edge.position == Position::kAnywhere)
        openers_.set(static_cast<unsigned char>(edge.markup[0]));
    }
  }

  void ReadAgain(ParsedOutput& out) {
    while (!unread_.empty()) {
      const char byte = unread_.back();
      unread_.pop_back();
      Step(byte, out);
    }
  }

  void Step(char byte, ParsedOutput& out) {
    if (arguments_ != nullptr) return ReadArguments(byte, out);
    if (held_.empty()) {
      if (byte == '\n' && newlines_-- > 0) return;
      newlines_ = 0;
      if (place_->is_free() && IsJsonSpace(byte)) {
        space_ += byte;
        return;
      }
      if (!is_first_ && !openers_[static_cast<unsigned char>(byte)])
        return Write({&byte, 1}, out);
      for (const Edge& edge : place_->edges) {
        if (is_first_ || edge.position == Position::kAnywhere)
          candidates_.push_back({&edge, MarkupCursor(edge.markup)});
      }
    }
    held_ += byte;
    Match(byte, out);
  }

  void Match(char byte, ParsedOutput& out) {
    size_t kept = 0;
    // The end of a name appends a candidate for each spelling of what follows.
    for (size_t i = 0; i < candidates_.size(); ++i) {
      Candidate candidate = std::move(candidates_[i]);
      const Edge& edge = *candidate.edge;
      const bool advanced = candidate.cursor.Advance(byte);
      if (!candidate.cursor.done()) {
        if (!advanced) continue;
      } else if (edge.call == nullptr) {
        return Enter(edge.to, place_->in_call ? After::kCall : After::kMarker);
      } else if (!advanced && candidate.tool == nullptr) {
        if (!ReadName(byte, candidate)) continue;
      } else if (!advanced) {
        if (byte != ArgumentReader::FirstByte(format_.syntax->arguments))
          continue;
        StartCall(edge, *candidate.tool, out);
        return ReadArguments(byte, out);
      }
      candidates_[kept++] = std::move(candidate);
    }
    candidates_.resize(kept);
    if (kept == 0) GiveUp(out);
  }

  // Returns whether the name goes on.
  bool ReadName(char byte, Candidate& candidate) {
    const ToolFormat& syntax = *format_.syntax;
    const bool escaped = std::exchange(candidate.escaped, false);
    if (escaped || syntax.name_ends.find(byte) == std::string_view::npos) {
      candidate.escaped = !escaped && byte == '\\' && syntax.escapes_names();
      candidate.name += byte;
      return candidate.name.size() <= kMaxSpelledNameBytes;
    }
    const ToolSet::Tools& tools = format_.tools->tools();
    const auto found = tools.find(candidate.name);
    if (found == tools.end()) return false;
    for (const Markup after_name : candidate.edge->call->after_name) {
      candidates_.push_back({.edge = candidate.edge,
                             .cursor = MarkupCursor(after_name),
                             .tool = &found->second});
    }
    return false;
  }

  // Takes the held bytes for text.
  void GiveUp(ParsedOutput& out) {
    candidates_.clear();
    const std::string held = std::exchange(held_, {});
    unread_.append(held.rbegin(), held.rend());
    if (place_->text == Text::kNone) return Enter(place_->fallback, after_);
    unread_.pop_back();
    Write({held.data(), 1}, out);
  }

  void StartCall(const Edge& edge, const ToolSet::Tool& tool,
                 ParsedOutput& out) {
    out.tool_calls.push_back({.index = num_calls_++, .name = tool.name});
    arguments_ =
        ArgumentReader::Create(format_.syntax->arguments, tool.arguments);
    Enter(edge.to, After::kCall);
  }

  void ReadArguments(char byte, ParsedOutput& out) {
    const ArgumentReader::Result result = arguments_->Read(byte, json_);
    WriteArguments(out);
    if (result == ArgumentReader::Result::kMore) return;
    arguments_.reset();
    if (result == ArgumentReader::Result::kMalformed) unread_ += byte;
  }

  void WriteArguments(ParsedOutput& out) {
    if (json_.empty()) return;
    if (out.tool_calls.empty() || out.tool_calls.back().index != num_calls_ - 1)
      out.tool_calls.push_back({.index = num_calls_ - 1});
    out.tool_calls.back().arguments += json_;
    json_.clear();
  }

  void Write(std::string_view text, ParsedOutput& out) {
    const bool is_reasoning = place_->text == Text::kReasoning;
    bool& has_text = is_reasoning ? has_reasoning_ : has_content_;
    if (is_first_ && after_ == After::kMarker) {
      space_ = has_text ? "\n" : "";
    } else if (is_first_ && after_ == After::kCall) {
      // White space is kept only to separate two pieces of text.
      if (!has_text) space_.clear();
    } else if (is_first_ && is_reasoning) {
      // A space may continue the prompt's last sentence, so it stays.
      space_.erase(0, space_.find_first_not_of('\n'));
    }
    (is_reasoning ? out.reasoning : out.content).append(space_).append(text);
    space_.clear();
    has_text = true;
    is_first_ = false;
  }

  bool HoldsOnlySeparator() const {
    return arguments_ == nullptr &&
           std::all_of(held_.begin(), held_.end(), [this](char byte) {
             return IsJsonSpace(byte) || format_.syntax->bare_separators.find(
                                             byte) != std::string_view::npos;
           });
  }

  const OutputFormat format_;
  const OutputGraph graph_;

  const Place* place_ = nullptr;
  After after_ = After::kPrompt;
  bool is_first_ = true;      // Whether this place has had no text yet.
  int newlines_ = 0;          // How many more to drop.
  std::bitset<256> openers_;  // The bytes that may start markup within text.

  std::string space_;   // White space, which is dropped if markup follows it.
  std::string held_;    // What may be markup.
  std::string unread_;  // Bytes to read again, the next one last.
  std::vector<Candidate> candidates_;

  std::unique_ptr<ArgumentReader> arguments_;  // Set within a call's arguments.
  std::string json_;
  int num_calls_ = 0;
  bool has_reasoning_ = false;
  bool has_content_ = false;
};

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
    : machine_(std::make_unique<Machine>(std::move(format))) {}
OutputParser::OutputParser(OutputParser&&) noexcept = default;
OutputParser& OutputParser::operator=(OutputParser&&) noexcept = default;
OutputParser::~OutputParser() = default;

void OutputParser::Add(std::string_view text, ParsedOutput& out) {
  machine_->Add(text, out);
}

void OutputParser::Finish(ParsedOutput& out) { machine_->Finish(out); }

int OutputParser::num_tool_calls() const { return machine_->num_calls(); }

bool OutputParser::in_reasoning() const { return machine_->in_reasoning(); }

bool OutputParser::in_call() const { return machine_->in_call(); }

}  // namespace quire::scheduler
