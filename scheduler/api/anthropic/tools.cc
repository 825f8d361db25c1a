#include "scheduler/api/anthropic/tools.h"

#include <algorithm>
#include <string>
#include <utility>

#include "fmt/core.h"
#include "scheduler/api/anthropic/values.h"
#include "scheduler/api/dialect/reading.h"

namespace quire::scheduler::anthropic {
namespace {

using dialect::BodyFields;
using dialect::RequiredText;

// Refuses a tool that Anthropic's servers would run, or call from code, or
// whose schema only Anthropic's models know.
void CheckIsClientTool(BodyFields& body, const JsonReader& tool) {
  if (!tool.is_object()) return body.Fail(tool.WrongType("an object"));
  if (body.Get<std::string>(tool["type"]).value_or("custom") != "custom") {
    RefuseType(body, tool,
               "a tool needs an input_schema, and the client must run it");
  }
  const JsonReader field = tool["allowed_callers"];
  const auto callers = body.GetList<std::string>(field);
  if (!callers.empty() && std::ranges::count(callers, "direct") == 0) {
    body.Fail(field.Error(R"(must have "direct": the server runs no code)"));
  }
}

// Templates have no other place for a tool's examples.
std::string ReadDescription(BodyFields& body, const JsonReader& tool) {
  // An escape makes one byte six, and the text doubles as it grows.
  constexpr size_t kMaxGrowth = 12;
  std::string text(dialect::TextOr(body, tool["description"], ""));
  const JsonReader examples = tool["input_examples"];
  body.Fail(examples.CheckOptionalList());
  if (examples.size() == 0 ||
      !body.Charge(kMaxGrowth * examples.value().MemoryBytes())) {
    return text;
  }
  if (!text.empty()) text += '\n';
  return text.append("Examples of input: ").append(examples.value().Dump());
}

Json ReadFunction(BodyFields& body, const JsonReader& tool) {
  Json function;
  function.Set("name", RequiredText(body, tool["name"]));
  std::string description = ReadDescription(body, tool);
  if (!description.empty() || !tool["description"].missing()) {
    function.Set("description", std::move(description));
  }
  const JsonReader schema = tool["input_schema"];
  if (!schema.is_object()) body.Fail(schema.WrongType("an object"));
  function.Set("parameters", schema.value());
  if (body.Get<bool>(tool["strict"]).value_or(false)) {
    function.Set("strict", true);
  }
  return function;
}

}  // namespace

ToolChoice ReadToolChoice(BodyFields& body) {
  const JsonReader given = body["tool_choice"];
  if (given.missing()) return {};
  body.Fail(given.CheckOptionalObject());
  const std::string_view type =
      ReadWord(body, given["type"], {"auto", "any", "tool", "none"});
  ToolChoice choice = {
      .parallel =
          !body.Get<bool>(given["disable_parallel_tool_use"]).value_or(false)};
  if (type == "none") choice.mode = ToolChoice::Mode::kNone;
  if (type == "any") choice.mode = ToolChoice::Mode::kRequired;
  if (type != "tool") return choice;
  return {.mode = ToolChoice::Mode::kRequired,
          .names = {body.Check(given["name"].As<std::string>()).value_or("")},
          .parallel = false};
}

Json ReadTools(BodyFields& body, const ToolChanges& changes,
               dialect::ClientPaths& paths) {
  const JsonReader given = body["tools"];
  body.Fail(given.CheckOptionalList());
  Json::Array tools;
  for (size_t i = 0; i < given.size() && body.status().ok(); ++i) {
    const JsonReader tool = given.At(i);
    CheckIsClientTool(body, tool);
    const bool is_deferred =
        body.Get<bool>(tool["defer_loading"]).value_or(false);
    const auto change = changes.find(RequiredText(body, tool["name"]));
    if (change == changes.end() ? is_deferred : !change->second) continue;
    if (!body.MayCopy(tool) || !body.Charge(dialect::kEntryBytes)) break;
    tools.emplace_back(Json::Object{{"type", "function"}})
        .Set("function", ReadFunction(body, tool));
    const std::string served = fmt::format("tools[{}]", tools.size() - 1);
    const std::string origin = fmt::format("tools[{}]", i);
    paths.Add(served, origin);
    paths.Add(served + ".function", origin);
    paths.Add(served + ".function.parameters", origin + ".input_schema");
  }
  return tools.empty() ? Json() : Json(std::move(tools));
}

}  // namespace quire::scheduler::anthropic
