#ifndef QUIRE_SCHEDULER_TEXT_GRAMMAR_OUTPUT_SHAPE_H_
#define QUIRE_SCHEDULER_TEXT_GRAMMAR_OUTPUT_SHAPE_H_

#include <string>
#include <variant>
#include <vector>

#include "common/json/tree.h"

namespace quire::scheduler {

// What a client requires of an answer's text, unchecked. It leaves a chat's
// reasoning and tool calls alone.
struct OutputShape {
  // "Any JSON object" is the schema {"type": "object"}.
  struct JsonSchema {
    Json schema;
  };
  struct Regex {
    std::string pattern;  // It must match the whole text.
  };
  struct Choice {
    std::vector<std::string> texts;
  };
  struct Lark {
    std::string grammar;
  };

  std::variant<JsonSchema, Regex, Choice, Lark> rule;
  // Where the client gave the rule, for errors to name. For example,
  // "response_format.json_schema.schema".
  std::string field;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_GRAMMAR_OUTPUT_SHAPE_H_
