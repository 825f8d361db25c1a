// A byte that picks a format and a size of piece, then a model's output. How it
// is cut makes no difference, every piece is well-formed, and text is lost only
// to markup.

#include <algorithm>

#include "common/escape.h"
#include "common/utf8.h"
#include "scheduler/text/output/output_parser.h"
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

}  // namespace
}  // namespace quire::scheduler

// Only an output with a call counts as accepted.
bool quire::fuzz::Exercise(std::string_view input) {
  if (input.empty()) return false;
  const int choice = input[0] & 0xFF;
  const scheduler::OutputFormat format = {
      .tool_calls = static_cast<scheduler::ToolCallStyle>(choice % 4 % 3),
      .reasoning = (choice & 4) != 0,
      .starts_in_reasoning = (choice & 8) != 0};
  const std::string text = WellFormed(input.substr(1));
  const auto whole = scheduler::ParseInPieces(format, text, text.size());
  QUIRE_CHECK(whole == scheduler::ParseInPieces(format, text, 1 + choice / 16));

  const bool thinks =
      format.starts_in_reasoning ||
      (format.reasoning && text.find("<think>") != std::string::npos);
  if (!thinks) QUIRE_CHECK(whole.reasoning.empty());
  if (!thinks && whole.tool_calls.empty()) QUIRE_CHECK(whole.content == text);
  return !whole.tool_calls.empty();
}
