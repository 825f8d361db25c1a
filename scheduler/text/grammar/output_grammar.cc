#include "scheduler/text/grammar/output_grammar.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/error_details.h"
#include "common/status.h"
#include "common/text.h"
#include "scheduler/text/grammar/markup_rules.h"
#include "scheduler/text/grammar/tagged_arguments.h"
#include "scheduler/text/lark/lark_writer.h"
#include "scheduler/text/output/output_graph.h"
#include "scheduler/text/output/tool_set.h"

namespace quire::scheduler {
namespace {

using lark::AnyOf;
using lark::Literal;

using Edge = OutputGraph::Edge;
using Place = OutputGraph::Place;
using Position = OutputGraph::Position;
using Text = OutputGraph::Text;

// Rule `at`N is the outputs that have just reached place N. The rules are thus
// left-recursive, which costs an Earley parser the same for every call.
class OutputWriter {
 public:
  OutputWriter(const OutputFormat& format, const OutputShape* shape,
               GrammarBuilder& builder)
      : format_(format),
        shape_(shape),
        graph_(OutputGraph::Of(format)),
        rules_(builder) {}

  absl::Status AddTools(const Json& tools) {
    const JsonReader list = JsonReader::OfRequest(tools, "tools");
    const ArgumentSyntax& syntax = format_.syntax->arguments;
    for (const auto& [spelling, tool] : format_.tools->tools()) {
      const JsonReader given = list.At(tool.index);
      const std::string field =
          fmt::format("tools[{}]{}.parameters", tool.index,
                      given["function"].missing() ? "" : ".function");
      const GrammarBuilder::Parameters parameters =
          rules_.builder().AddParameters(
              ToolSet::FunctionOf(given)["parameters"].value(), field,
              tool.strict ? Enforcement::kExact : Enforcement::kBestEffort);
      absl::StatusOr<std::string> arguments =
          syntax.kind == ArgumentSyntax::Kind::kTagged
              ? WriteTaggedArguments(syntax, tool, parameters, rules_)
              : rules_.builder().AddArguments(parameters, syntax.quote);
      if (!arguments.ok())
        return InvalidField(field, "{}", MessageOf(arguments.status()));
      tools_.push_back({spelling, *std::move(arguments)});
    }
    return absl::OkStatus();
  }

  void Write() {
    if (shape_ != nullptr) shape_rule_ = rules_.builder().AddShape(*shape_);
    std::map<size_t, std::vector<std::string>> arrivals = {
        {graph_.start, {Literal("")}}};
    std::vector<size_t> reached = {graph_.start};
    std::vector<std::string> endings;
    for (size_t i = 0; i < reached.size(); ++i) {
      const Place& place = graph_.places[reached[i]];
      const Origin origin = OriginAt(reached[i]);
      if (place.may_end) endings.push_back(InText(origin, TextAt(place)));
      for (const Edge& edge : place.edges) {
        std::vector<std::string>& ways = arrivals[edge.to];
        if (ways.empty()) reached.push_back(edge.to);
        std::string way = Crossing(origin, place, edge);
        if (ways.empty() || ways.back() != way) ways.push_back(std::move(way));
      }
    }
    for (const auto& [place, ways] : arrivals)
      rules_.builder().Define(fmt::format("at{}", place), AnyOf(ways));
    rules_.builder().Define("start", AnyOf(endings));
  }

 private:
  struct Tool {
    std::string_view spelling;
    std::string arguments;
  };

  // The outputs that a place's text may go on from, as parts of a rule's body.
  struct Origin {
    std::string arrival;
    // That, and perhaps what began as a call with no marker.
    std::string text_start;
    // If the place has an edge that needs a name, those that end in its markup.
    std::string mention;
  };

  Origin OriginAt(size_t index) {
    const Place& place = graph_.places[index];
    const std::string at = fmt::format("at{}", index);
    const std::string bare = place.is_free() ? BareStart(place) : "";
    Origin origin = {at, bare.empty() ? at : fmt::format("{} {}?", at, bare)};
    const auto edge = std::ranges::find_if(place.edges, &Edge::needs_name);
    if (edge != place.edges.end()) {
      origin.mention = fmt::format("mention{}", index);
      rules_.builder().Define(
          origin.mention,
          InText(origin, rules_.Terminal(TextAt(place) + " " +
                                         MarkupRules::Spell(edge->markup))));
    }
    return origin;
  }

  // The outputs that go on from `origin` with `terminal`.
  std::string InText(const Origin& origin, const std::string& terminal) {
    std::string plain = origin.text_start + " " + terminal;
    if (origin.mention.empty()) return plain;
    return rules_.Rule(fmt::format(
        "{} | {} {}", plain, origin.mention,
        rules_.Terminal(fmt::format("{} & ~{}", terminal, Named()))));
  }

  // A terminal for whatever starts with a tool's whole name.
  std::string Named() {
    std::vector<std::string> names;
    names.reserve(tools_.size());
    for (const Tool& tool : tools_) names.push_back(Literal(tool.spelling));
    std::vector<std::string> ends;
    for (const char end : format_.syntax->name_ends)
      ends.push_back(Literal({&end, 1}));
    return rules_.Terminal(fmt::format("({}) ({}) {}", AnyOf(names),
                                       AnyOf(ends), lark::kAnyBytes));
  }

  std::string Lexeme(Markup markup) {
    return markup.empty() ? "" : rules_.Terminal(MarkupRules::Spell(markup));
  }

  static Markup TriggerOf(const Edge& edge) {
    return Markup(edge.markup).substr(0, edge.trigger_size);
  }

  // Free text stops short of every marker that could lead away from it.
  std::string TextAt(const Place& place) {
    if (place.text == Text::kShape) return shape_rule_;
    if (place.text == Text::kNone) return Lexeme("~");
    Spellings triggers;
    for (const Edge& edge : place.edges) {
      if (edge.position == Position::kAnywhere)
        triggers.push_back(TriggerOf(edge));
    }
    if (triggers.empty()) return rules_.Terminal(std::string(lark::kAnyText));
    return rules_.Terminal(fmt::format("{0} & ~({0} {1} {0})", lark::kAnyText,
                                       MarkupRules::SpellAny(triggers)));
  }

  // Markup that comes before any text, and takes the place of text.
  std::string First(const Place& place, const std::string& terminal) {
    return rules_.LazyTerminal((place.is_free() ? R"(/[ \t\r\n]*/ )" : "") +
                               terminal);
  }

  // What precedes the name in a call with no marker, if `place` allows one.
  std::string BareStart(const Place& place) {
    Spellings spellings;
    for (const Edge& edge : place.edges) {
      if (edge.position == Position::kFirstIfCall)
        spellings.push_back(edge.markup);
    }
    return spellings.empty() ? ""
                             : First(place, MarkupRules::SpellAny(spellings));
  }

  // The outputs that have crossed `edge`.
  std::string Crossing(const Origin& origin, const Place& place,
                       const Edge& edge) {
    const std::string trigger = MarkupRules::Spell(TriggerOf(edge));
    Markup rest = Markup(edge.markup).substr(edge.trigger_size);
    std::string head = origin.arrival;
    if (place.text == Text::kNone) {
      rest = edge.markup;
    } else if (edge.position == Position::kFirstIfCall) {
      return head + " " + BareCall(place, edge);
    } else if (edge.position == Position::kFirst) {
      head += " " + First(place, trigger);
    } else if (edge.needs_name) {
      head = origin.mention;
    } else {
      // The lexer is greedy, so the newlines go to the marker, as in the
      // parser.
      head = InText(origin, rules_.Terminal(fmt::format(
                                R"({} {} /\n{{0,{}}}/)", TextAt(place), trigger,
                                graph_.places[edge.to].newlines)));
    }
    return fmt::format(
        "{} {} {}", head, Lexeme(rest),
        edge.call != nullptr ? NameAndArguments(*edge.call) : "");
  }

  // A rule for any tool's arguments, after what `head_of` makes of its name.
  std::string AnyCall(
      absl::FunctionRef<std::string(std::string_view)> head_of) {
    std::vector<std::string> calls;
    calls.reserve(tools_.size());
    for (const Tool& tool : tools_)
      calls.push_back(head_of(tool.spelling) + " " + tool.arguments);
    return rules_.Rule(AnyOf(calls));
  }

  std::string NameAndArguments(const CallForm& form) {
    std::string& rule = calls_[&form];
    if (!rule.empty()) return rule;
    const std::string after_name =
        form.after_name == Spellings{""}
            ? ""
            : rules_.Terminal(MarkupRules::SpellAny(form.after_name));
    return rule = AnyCall([&](std::string_view name) {
             return Literal(name) + " " + after_name;
           });
  }

  std::string BareCall(const Place& place, const Edge& edge) {
    if (place.text == Text::kShape) {
      return std::holds_alternative<OutputShape::JsonSchema>(shape_->rule)
                 ? BareCallBesideJson(edge)
                 : BareStart(place) + " " + NameAndArguments(*edge.call);
    }
    // Free text goes on beside each name, until the call's head is whole.
    const std::string after_name =
        rules_.Terminal(MarkupRules::SpellAny(edge.call->after_name));
    const std::string space = Lexeme("~");
    const std::string start = BareStart(place);
    return start + " " + AnyCall([&](std::string_view name) {
             return rules_.LazyTerminal(Literal(name) + " " + after_name) +
                    " " + space;
           });
  }

  // The lexer never goes back, so a head that was one terminal would cut off
  // the shape's own `{`. This one is split where JSON is, up to its last key.
  std::string BareCallBesideJson(const Edge& edge) {
    const auto lexemes = [this](Markup markup) {
      std::string names;
      for (const Markup piece : SplitAt(markup, "~")) {
        std::string body = Literal(piece);
        if (piece.size() == 1) {
          body += fmt::format(" ({} & {})", GrammarBuilder::JsonSpace(),
                              MarkupRules::Spell("~"));
        }
        names += rules_.Terminal(body) + " ";
      }
      return names;
    };
    // The quotes around the name are part of its lexeme.
    std::vector<std::string> afters;
    for (const Markup after : edge.call->after_name) {
      const size_t key = after.find('"', 1);
      const size_t key_end = after.rfind('"') + 1;
      afters.push_back(fmt::format("{}{} {}", lexemes(after.substr(1, key - 1)),
                                   rules_.LazyTerminal(MarkupRules::Spell(
                                       after.substr(key, key_end - key))),
                                   Lexeme(after.substr(key_end))));
    }
    const std::string after_name = rules_.Rule(AnyOf(afters));
    const std::string before_name =
        lexemes(Markup(edge.markup).substr(0, edge.markup.size() - 1));
    return before_name + AnyCall([&](std::string_view name) {
             return Literal(fmt::format("\"{}\"", name)) + " " + after_name;
           });
  }

  const OutputFormat& format_;
  const OutputShape* const shape_;
  const OutputGraph graph_;
  MarkupRules rules_;
  std::string shape_rule_;
  std::vector<Tool> tools_;
  std::map<const CallForm*, std::string> calls_;
};

}  // namespace

absl::Status WriteOutputGrammar(const OutputFormat& format, const Json& tools,
                                const OutputShape* shape,
                                GrammarBuilder& builder) {
  QUIRE_CHECK(format.shaped == (shape != nullptr));
  OutputWriter writer(format, shape, builder);
  if (format.tools != nullptr) QUIRE_RETURN_IF_ERROR(writer.AddTools(tools));
  writer.Write();
  return absl::OkStatus();
}

}  // namespace quire::scheduler
