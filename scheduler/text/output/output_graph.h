// Every way that an output may go, as places that markup leads between. The
// parser walks this graph and the grammar is a translation of it, which is why
// they agree.

#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_GRAPH_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_GRAPH_H_

#include <cstddef>
#include <string>
#include <vector>

#include "scheduler/text/output/output_format.h"
#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {

struct OutputGraph {
  // What the text at a place is.
  enum class Text { kNone, kReasoning, kContent, kShape };

  enum class Position {
    kAnywhere,
    // Before any text. In free text, any white space may come first.
    kFirst,
    // As kFirst, but it is text unless a tool's name and the rest of a call's
    // head follow.
    kFirstIfCall,
  };

  struct Edge {
    std::string markup;
    // After this much of `markup`, the grammar allows nothing but an edge.
    size_t trigger_size = 0;
    Position position = Position::kFirst;
    // If set, a name, the form's `after_name` and arguments follow the markup.
    const CallForm* call = nullptr;
    size_t to = 0;
    // If set, the markup is text unless a tool's whole name follows it.
    bool needs_name = false;
  };

  struct Place {
    bool is_free() const {
      return text == Text::kReasoning || text == Text::kContent;
    }

    Text text = Text::kNone;
    bool may_end = false;
    bool in_call = false;
    // So many newlines at the start belong to the markup that led here.
    int newlines = 0;
    // Where the parser goes with text that this place does not allow.
    size_t fallback = 0;
    std::vector<Edge> edges;
  };

  static OutputGraph Of(const OutputFormat& format);

  std::vector<Place> places;
  size_t start = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_OUTPUT_GRAPH_H_
