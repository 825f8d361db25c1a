#include "scheduler/text/output/output_graph.h"

#include <map>
#include <string_view>
#include <utility>

#include "fmt/format.h"
#include "scheduler/text/output/tool_set.h"

namespace quire::scheduler {
namespace {

using Place = OutputGraph::Place;
using Position = OutputGraph::Position;
using Text = OutputGraph::Text;

// No template has more between its reasoning and its answer. Any further ones
// are the shape's own.
constexpr int kNewlinesAfterReasoning = 2;

class GraphBuilder {
 public:
  explicit GraphBuilder(const OutputFormat& format)
      : format_(format),
        has_tools_(format.tools != nullptr),
        required_(has_tools_ && format.tools->required()),
        parallel_(has_tools_ && format.tools->parallel()),
        free_(!required_ && !format.shaped) {}

  OutputGraph Build() && {
    // The first place is the default fallback, and takes any text.
    Add({.text = Text::kContent, .may_end = true});
    if (format_.syntax == nullptr) {
      graph_.start = AddAnswerText();
    } else {
      graph_.start = syntax().headers ? AddMessages() : AddTaggedOutput();
    }
    return std::move(graph_);
  }

 private:
  const ToolFormat& syntax() const { return *format_.syntax; }

  size_t Add(Place place) {
    graph_.places.push_back(std::move(place));
    return graph_.places.size() - 1;
  }

  void Link(size_t from, Position position, std::string_view markup,
            size_t to) {
    graph_.places[from].edges.push_back(
        {std::string(markup), markup.size(), position, nullptr, to});
  }

  // Free text takes any white space before a marker, and other places a little.
  std::string Spaced(size_t place, std::string_view marker) const {
    return fmt::format("{}{}", graph_.places[place].is_free() ? "" : "~",
                       marker);
  }

  size_t AddAnswerText() {
    if (required_) return Add({});
    return Add({.text = format_.shaped ? Text::kShape : Text::kContent,
                .may_end = true});
  }

  size_t AddReasoning() {
    return Add({.text = Text::kReasoning, .may_end = free_});
  }

  // An output that is reasoning between two markers, and then an answer.
  size_t AddTaggedOutput() {
    const size_t after_calls = has_tools_ ? AddAfterCalls() : 0;
    const auto add_answer = [&] {
      const size_t answer = AddAnswerText();
      if (has_tools_) AddOpenings(answer, after_calls);
      return answer;
    };
    if (!free_ && !format_.may_reason()) return add_answer();

    const size_t reasoning = AddReasoning();
    const size_t answer = add_answer();
    if (graph_.places[answer].text == Text::kShape)
      graph_.places[answer].newlines = kNewlinesAfterReasoning;
    Link(reasoning, Position::kAnywhere, format_.reasoning.close, answer);
    if (has_tools_ && !format_.budgeted) {
      // Reasoning may speak of the marker, so it takes more to open a call.
      AddCalls(reasoning, Position::kAnywhere, syntax().open,
               free_ && parallel_ ? reasoning : after_calls,
               /*triggers_at_name=*/true);
    }
    // A model may repeat the marker that its prompt ends with.
    const size_t start =
        format_.start == OutputStart::kInReasoning ? reasoning : add_answer();
    Link(start, Position::kFirst, Spaced(start, format_.reasoning.open),
         reasoning);
    return start;
  }

  size_t AddAfterCalls() {
    if (!parallel_) return Add({.may_end = true});
    const size_t place =
        Add({.text = free_ ? Text::kContent : Text::kNone, .may_end = true});
    AddOpenings(place, place);
    for (const char separator : syntax().bare_separators)
      AddCalls(place, Position::kFirstIfCall, {&separator, 1}, place);
    return place;
  }

  void AddOpenings(size_t from, size_t to) {
    const bool is_free = graph_.places[from].is_free();
    AddCalls(from, is_free ? Position::kAnywhere : Position::kFirst,
             Spaced(from, syntax().open), to);
    if (!syntax().bare_separators.empty())
      AddCalls(from, Position::kFirstIfCall, "", to);
    if (graph_.places[from].text != Text::kShape) return;
    // If only a call could follow white space, a stray space would force one.
    for (OutputGraph::Edge& edge : graph_.places[from].edges) {
      if (!edge.markup.starts_with('~')) continue;
      edge.markup.erase(0, 1);
      if (edge.trigger_size > 0) --edge.trigger_size;
    }
  }

  // An output that is a series of messages.
  size_t AddMessages() {
    const MessageHeaders& headers = *syntax().headers;
    const std::string_view end = format_.reasoning.close;
    const size_t header = Add({});
    const size_t between = Add({});
    Link(between, Position::kFirst, headers.next, header);
    const size_t reasoning = AddReasoning();
    Link(reasoning, Position::kAnywhere, end, between);
    const size_t answer = AddAnswerText();
    if (free_) {
      Link(answer, Position::kAnywhere, end, between);
      Link(header, Position::kFirst, headers.preamble, answer);
      graph_.places[header].fallback = graph_.places[between].fallback = answer;
    }
    if (required_) {
      Link(answer, Position::kFirst, end, between);
    } else {
      for (const Markup spelling : headers.answer)
        Link(header, Position::kFirst, spelling, answer);
    }
    if (has_tools_)
      AddCalls(header, Position::kFirst, "", Add({.may_end = true}));
    // Only a grammar can keep a model from reasoning again after its budget.
    const bool reasons_once = format_.budgeted && (has_tools_ || !free_);
    const size_t first = reasons_once ? Add(graph_.places[header]) : header;
    Link(first, Position::kFirst, format_.reasoning.open, reasoning);
    if (format_.start == OutputStart::kFresh) return first;
    return format_.start == OutputStart::kInReasoning ? reasoning : answer;
  }

  // Lets calls begin at `from` with `open`, and lead to `to`.
  void AddCalls(size_t from, Position position, std::string_view open,
                size_t to, bool triggers_at_name = false) {
    for (const CallForm& form : syntax().forms) {
      const size_t after_arguments = AfterArguments(form, to);
      for (const Markup before_name : form.before_name) {
        std::string markup =
            fmt::format("{}{}{}", open, form.start, before_name);
        const size_t trigger = triggers_at_name ? markup.size() : open.size();
        const bool needs_name = triggers_at_name && markup == open;
        graph_.places[from].edges.push_back({std::move(markup), trigger,
                                             position, &form, after_arguments,
                                             needs_name});
      }
    }
  }

  size_t AfterArguments(const CallForm& form, size_t to) {
    const auto known = after_arguments_.find({&form, to});
    if (known != after_arguments_.end()) return known->second;
    const Place in_call = {.in_call = true, .fallback = to};
    size_t after_call = to;
    if (!form.close.empty()) {
      after_call = Add(in_call);
      Link(after_call, Position::kFirst, form.close, to);
    }
    size_t place = after_call;
    if (!form.after_arguments.empty()) place = Add(in_call);
    for (const Markup spelling : form.after_arguments)
      Link(place, Position::kFirst, spelling, after_call);
    if (form.separator && parallel_) {
      for (const Markup before_name : form.before_name) {
        graph_.places[after_call].edges.push_back(
            {.markup = fmt::format("{}{}", *form.separator, before_name),
             .call = &form,
             .to = place});
      }
    }
    return after_arguments_[{&form, to}] = place;
  }

  const OutputFormat& format_;
  const bool has_tools_;
  const bool required_;
  const bool parallel_;
  const bool free_;  // Whether the answer may be any text.
  OutputGraph graph_;
  std::map<std::pair<const CallForm*, size_t>, size_t> after_arguments_;
};

}  // namespace

OutputGraph OutputGraph::Of(const OutputFormat& format) {
  return GraphBuilder(format).Build();
}

}  // namespace quire::scheduler
