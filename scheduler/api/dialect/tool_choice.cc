#include "scheduler/api/dialect/tool_choice.h"

#include <string>
#include <string_view>

namespace quire::scheduler::dialect {
namespace {

bool Is(const JsonReader& field, std::string_view text) {
  return field.is_string() && *field.value().string() == text;
}

JsonReader FieldsOf(const JsonReader& object, std::string_view type) {
  return object[type].missing() ? object : object[type];
}

ToolChoice::Mode ReadMode(BodyFields& body, const JsonReader& mode) {
  if (Is(mode, "none")) return ToolChoice::Mode::kNone;
  if (Is(mode, "required")) return ToolChoice::Mode::kRequired;
  if (!mode.missing() && !Is(mode, "auto")) {
    body.Fail(mode.Error(R"(must be "auto", "none" or "required")"));
  }
  return ToolChoice::Mode::kAuto;
}

}  // namespace

std::string ReadChatToolName(BodyFields& body, const JsonReader& tool) {
  if (!tool["type"].missing() && !Is(tool["type"], "function")) {
    body.Fail(tool["type"].Error(R"(is not supported except as "function")"));
  }
  const JsonReader name = FieldsOf(tool, "function")["name"];
  if (name.missing()) body.Fail(name.WrongType("a string"));
  return body.Get<std::string>(name).value_or("");
}

ToolChoice ReadToolChoice(BodyFields& body, ToolNameReader read_name) {
  ToolChoice choice = {
      .parallel = body.Get<bool>("parallel_tool_calls").value_or(true)};
  const JsonReader field = body["tool_choice"];
  if (!field.is_object()) {
    choice.mode = ReadMode(body, field);
    return choice;
  }
  if (!Is(field["type"], "allowed_tools")) {
    return {.mode = ToolChoice::Mode::kRequired,
            .names = {read_name(body, field)},
            .parallel = false};
  }
  const JsonReader allowed = FieldsOf(field, "allowed_tools");
  choice.mode = ReadMode(body, allowed["mode"]);
  const JsonReader tools = allowed["tools"];
  // No names would allow every tool.
  if (!tools.is_array() || tools.size() == 0) {
    body.Fail(tools.Error("must be a list of one tool or more"));
  }
  for (size_t i = 0; i < tools.size() && body.status().ok(); ++i) {
    choice.names.push_back(read_name(body, tools.At(i)));
  }
  return choice;
}

}  // namespace quire::scheduler::dialect
