#include "cli/client/output_flags.h"

#include <utility>

#include "cli/client/request_flags.h"
#include "cli/client/text_file.h"
#include "common/files.h"
#include "common/json/tree.h"
#include "common/status.h"
#include "common/utf8.h"

namespace quire::cli {
namespace {

// The server would refuse bad JSON too, but only once a model has loaded.
absl::StatusOr<std::string> LoadSchema(const OutputFlags& flags) {
  if (flags.json_object) return R"({"type":"object"})";
  if (!flags.json_schema_file.empty()) {
    QUIRE_ASSIGN_OR_RETURN(std::string text,
                           ReadTextFile(flags.json_schema_file));
    QUIRE_RETURN_IF_ERROR(Json::Parse(text, flags.json_schema_file).status());
    return text;
  }
  absl::Status parsed =
      Json::Parse(flags.json_schema, "--json-schema").status();
  if (parsed.ok()) return flags.json_schema;
  if (!IsFile(flags.json_schema)) return parsed;
  return InvalidArgument(
      "--json-schema takes the schema itself: for {}, use --json-schema-file",
      flags.json_schema);
}

}  // namespace

FlagGroup FlagsOf(OutputFlags* flags) {
  FlagList list = {
      SwitchFlag("--json-object", "Answer with any JSON object",
                 &flags->json_object),
      TextFlag("--json-schema", "JSON",
               "Answer with JSON that fits this schema", &flags->json_schema),
      TextFlag("--json-schema-file", "FILE", "The same, from a file",
               &flags->json_schema_file),
      Validated(TextFlag("--regex", "PATTERN",
                         "Answer with text that matches this", &flags->regex),
                "some text in UTF-8", IsUtf8),
      Utf8Only(ListFlag("--choice", "TEXT",
                        "Answer with this, or another; may be repeated",
                        &flags->choices)),
      TextFlag("--grammar-file", "FILE", "Answer in this Lark grammar",
               &flags->grammar_file)};
  for (size_t i = 0; i < list.size(); ++i) {
    for (size_t j = 0; j < i; ++j) list[i].excludes.push_back(list[j].name);
  }
  return {"Structured output", std::move(list)};
}

absl::StatusOr<std::optional<v1::StructuredOutput>> LoadStructuredOutput(
    const OutputFlags& flags) {
  std::optional<v1::StructuredOutput> output;
  if (flags.json_object || !flags.json_schema.empty() ||
      !flags.json_schema_file.empty()) {
    QUIRE_ASSIGN_OR_RETURN(*output.emplace().mutable_json_schema(),
                           LoadSchema(flags));
  } else if (!flags.regex.empty()) {
    output.emplace().set_regex(flags.regex);
  } else if (!flags.choices.empty()) {
    output.emplace().mutable_choice()->mutable_texts()->Add(
        flags.choices.begin(), flags.choices.end());
  } else if (!flags.grammar_file.empty()) {
    QUIRE_ASSIGN_OR_RETURN(*output.emplace().mutable_grammar(),
                           ReadTextFile(flags.grammar_file));
  }
  return output;
}

}  // namespace quire::cli
