// How each family of models writes its reasoning and its tool calls. The parser
// and the grammar both follow from these descriptions, so a new format is a new
// entry in tool_format.cc.

#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_FORMAT_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_FORMAT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quire::scheduler {

// Markup is literal text, in which `~` stands for optional white space and `#`
// for an id. The first of a list of spellings is the template's own.
using Markup = std::string_view;
using Spellings = std::vector<Markup>;

struct ReasoningMarkers {
  std::string_view open;
  std::string_view close;
};

// Most formats use these, and so may any model whose own markers are missing.
inline constexpr ReasoningMarkers kThinkTags = {"<think>", "</think>"};

// What follows a format's opening marker:
//   start CALL (separator CALL)* close
//   CALL = before_name NAME after_name ARGUMENTS after_arguments
struct CallForm {
  Markup start;
  Spellings before_name = {""};
  Spellings after_name = {""};
  Spellings after_arguments;        // Empty if there is nothing.
  std::optional<Markup> separator;  // Unset if the form holds one call.
  Markup close;
};

struct ArgumentSyntax {
  enum class Kind {
    kJson,
    // (before_key KEY after_key VALUE after_value)* end. A string is written as
    // it is, so only the tool's schema tells 2 from "2".
    kTagged,
    // JSON with bare keys, and with unescaped strings between two `quote`s.
    kBareKeys,
  };

  Kind kind = Kind::kJson;
  std::string_view before_key;
  Markup after_key;  // A key cannot hold its first byte.
  std::string_view after_value;
  std::string_view end;      // It has the same first byte as `before_key`.
  bool pads_values = false;  // Whether a newline on each side is markup.
  std::string_view quote;
};

// For an output that is a series of messages, each with a header. Reasoning and
// calls are then messages too, and the marker that closes reasoning ends any.
struct MessageHeaders {
  std::string_view next;  // Between one message's end and the next header.
  Spellings answer;
  Markup preamble;  // Text for the user, ahead of a call.
};

struct ToolFormat {
  // Whether names are escaped as in a JSON string.
  bool escapes_names() const { return name_ends == "\""; }

  std::string_view name;  // As --tool-format takes it.
  // A template has this format if its source has every text of any one list.
  std::vector<std::vector<std::string_view>> signs;
  // The markers of calls and headers that may be special tokens.
  std::vector<std::string_view> markers;
  ReasoningMarkers reasoning = kThinkTags;
  std::optional<MessageHeaders> headers;

  std::string_view open;  // Opens calls, anywhere in the text.
  // If not empty, a call needs no marker at the start of the answer, or after
  // another call and at most one of these bytes. It must be a JSON object.
  std::string_view bare_separators;
  std::vector<CallForm> forms;
  std::string_view name_ends = "\"";  // The bytes that end a name.
  ArgumentSyntax arguments;
  bool parallel = true;  // False if a call ends the output.

  // The template demands ids of this many letters and digits, if not 0.
  int id_length = 0;
};

std::span<const ToolFormat> ToolFormats();

// Both return null if there is none.
const ToolFormat* FindToolFormat(std::string_view name);
const ToolFormat* DetectToolFormat(std::string_view template_source);

// The format for a template that shows none.
const ToolFormat& HermesFormat();

// Spells `bits` as an id that the format's template takes. An id that the model
// writes is never used, since it need not be unique.
std::string MakeCallId(const ToolFormat& format, uint64_t bits);

// Whether the format's template takes `id`.
bool IsCallId(const ToolFormat& format, std::string_view id);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_TOOL_FORMAT_H_
