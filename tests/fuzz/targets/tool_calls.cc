// Two bytes that pick a format and a size of piece, then an output. How it
// is cut makes no difference, every piece is well-formed, and text is lost only
// to markup.

#include <algorithm>

#include "common/escape.h"
#include "common/utf8.h"
#include "scheduler/text/output/output_parser.h"
#include "scheduler/text/output/tool_set.h"
#include "tests/fuzz/harness.h"

namespace quire::scheduler {
namespace {

void Join(const ParsedOutput& piece, ParsedOutput& joined) {
  QUIRE_CHECK(IsUtf8(piece.content) && IsUtf8(piece.reasoning));
  int next = std::ssize(joined.tool_calls);
  for (const ToolCallPiece& call : piece.tool_calls) {
    QUIRE_CHECK(IsUtf8(call.name) && IsUtf8(call.arguments));
    // A call's first piece, and only that, has its name.
    if (!call.name.empty()) ++next;
    QUIRE_CHECK(call.index == next - 1);
  }
  joined.Append(piece);
}

ParsedOutput ParseInPieces(const OutputFormat& format, std::string_view text,
                           size_t piece_bytes) {
  OutputParser parser(format);
  ParsedOutput joined;
  do {
    size_t end = 0;
    while (end < std::min(piece_bytes, text.size()))
      end += CharacterSize(text[end]);
    ParsedOutput piece;
    parser.Add(text.substr(0, end), piece);
    text.remove_prefix(end);
    if (text.empty()) parser.Finish(piece);
    Join(piece, joined);
  } while (!text.empty());
  QUIRE_CHECK(parser.num_tool_calls() == std::ssize(joined.tool_calls));
  return joined;
}

OutputFormat FormatOf(int index, int flags) {
  static const Json tools = Json::Parse(R"([{"name": "g"}, {"name": "f",
      "parameters": {"properties": {"city": {"type": ["string", "null"]}}}}])",
                                        "tools")
                                .value();
  OutputFormat format = ChatFormat(ToolFormats()[index % ToolFormats().size()],
                                   [](std::string_view) { return true; });
  if ((flags & 1) != 0) format.start = OutputStart::kInReasoning;
  format.shaped = (flags & 2) != 0;
  const ToolChoice choice = {.mode = (flags & 4) != 0
                                         ? ToolChoice::Mode::kRequired
                                         : ToolChoice::Mode::kAuto,
                             .parallel = (flags & 8) == 0};
  format.tools = ToolSet::Create(*format.syntax, tools, choice).value();
  return format;
}

}  // namespace
}  // namespace quire::scheduler

// Only an output with a call counts as accepted.
bool quire::fuzz::Exercise(std::string_view input) {
  if (input.size() < 2) return false;
  const int choice = input[1] & 0xFF;
  const scheduler::OutputFormat format =
      scheduler::FormatOf(input[0] & 0xFF, choice);
  const std::string text = WellFormed(input.substr(2));
  const auto whole = scheduler::ParseInPieces(format, text, text.size());
  QUIRE_CHECK(whole == scheduler::ParseInPieces(format, text, 1 + choice / 16));

  const bool thinks = format.start == scheduler::OutputStart::kInReasoning ||
                      text.find(format.reasoning.open) != std::string::npos;
  if (!thinks) QUIRE_CHECK(whole.reasoning.empty());
  if (!thinks && !format.syntax->headers && whole.tool_calls.empty())
    QUIRE_CHECK(whole.content == text);
  return !whole.tool_calls.empty();
}
