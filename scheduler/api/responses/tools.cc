#include "scheduler/api/responses/tools.h"

#include <algorithm>
#include <utility>

#include "fmt/core.h"

namespace quire::scheduler::responses {
namespace {

using dialect::kEntryBytes;

// A namespace's name is repeated for each of its tools.
constexpr size_t kMaxNameBytes = 256;
constexpr std::string_view kSeparator = "__";
constexpr std::string_view kInput = "input";

std::string_view ReadName(BodyFields& body, const JsonReader& field) {
  const std::string_view name = RequiredText(body, field);
  if (!name.empty() && name.size() <= kMaxNameBytes) return name;
  body.Fail(field.Error(fmt::format("must have 1 to {} bytes", kMaxNameBytes)));
  return {};
}

std::string FunctionName(std::string_view space, std::string_view name) {
  const bool needs_separator = !space.empty() && !space.ends_with(kSeparator);
  return fmt::format("{}{}{}", space, needs_separator ? kSeparator : "", name);
}

// Options such as `defer_loading` only matter beside a hosted tool.
void IgnoreOptions(BodyFields& body, const JsonReader& tool,
                   const std::string& path) {
  for (const char* key :
       {"allowed_callers", "async", "defer_loading", "output_schema"}) {
    if (!dialect::IsNeutral(tool.value()[key], R"(false ["direct"])")) {
      body.Ignore(fmt::format("{}.{}", path, key));
    }
  }
}

void RefuseTool(BodyFields& body, const JsonReader& type) {
  const bool is_search = RequiredText(body, type).starts_with("web_search");
  RefuseWord(
      body, type,
      fmt::format(
          "and only function and custom tools are supported{}",
          is_search ? R"(: in Codex, set web_search = "disabled")" : ""));
}

}  // namespace

void ToolReader::Add(const JsonReader& list, const std::string& path) {
  body_.Fail(list.CheckOptionalList());
  for (size_t i = 0; i < list.size() && body_.status().ok(); ++i) {
    const JsonReader tool = list.At(i);
    const std::string tool_path = fmt::format("{}[{}]", path, i);
    if (TextOr(body_, tool["type"], "") == "namespace") {
      AddNamespace(tool, tool_path);
    } else {
      AddTool(tool, tool_path, {});
    }
  }
}

Json ToolReader::Take() && {
  return functions_.empty() ? Json() : Json(std::move(functions_));
}

void ToolReader::AddNamespace(const JsonReader& tool, const std::string& path) {
  Namespace space = {ReadName(body_, tool["name"]),
                     TextOr(body_, tool["description"], "")};
  const JsonReader members = tool["tools"];
  if (!members.is_array()) return body_.Fail(members.WrongType("a list"));
  for (size_t i = 0; i < members.size() && body_.status().ok(); ++i) {
    AddTool(members.At(i), fmt::format("{}.tools[{}]", path, i), space);
    space.description = {};
  }
}

void ToolReader::AddTool(const JsonReader& tool, const std::string& path,
                         Namespace space) {
  if (!tool.is_object()) return body_.Fail(tool.WrongType("an object"));
  const std::string_view type = RequiredText(body_, tool["type"]);
  const bool is_custom = type == "custom";
  if (!is_custom && type != "function") return RefuseTool(body_, tool["type"]);
  const std::string_view name = ReadName(body_, tool["name"]);
  if (!body_.Charge(2 * kEntryBytes + 4 * (space.name.size() + name.size())) ||
      !body_.MayCopy(tool)) {
    return;
  }
  const std::string function_name = FunctionName(space.name, name);
  if (!names_.insert(function_name).second) {
    return RefuseWord(body_, tool["name"], "which names an earlier tool too");
  }
  if (is_custom || !space.name.empty()) {
    known_[function_name] = {std::string(space.name), std::string(name),
                             is_custom};
  }
  IgnoreOptions(body_, tool, path);

  const std::string served = fmt::format("tools[{}]", functions_.size());
  paths_.Add(served, path);
  paths_.Add(served + ".function", path);
  std::string description;
  Join(body_, "", space.description, description);
  Join(body_, "\n\n", TextOr(body_, tool["description"], ""), description);
  Json parameters;
  if (is_custom) {
    parameters = CustomParameters(tool["format"], path, description);
    paths_.Add(served + ".function.parameters", path + ".format");
    paths_.Add(served + ".function.parameters.properties.input.pattern",
               path + ".format.definition");
  } else {
    body_.Fail(tool["parameters"].CheckOptionalObject());
    parameters = tool["parameters"].value();
  }

  Json function = Json::Object{{"name", function_name}};
  if (!description.empty()) function.Set("description", std::move(description));
  if (!parameters.is_null()) function.Set("parameters", std::move(parameters));
  if (is_custom || body_.Get<bool>(tool["strict"]).value_or(false)) {
    function.Set("strict", true);
  }
  functions_.emplace_back(Json::Object{{"type", "function"}})
      .Set("function", std::move(function));
}

Json ToolReader::CustomParameters(const JsonReader& format,
                                  const std::string& path,
                                  std::string& description) {
  body_.Fail(format.CheckOptionalObject());
  Json input = Json::Object{{"type", "string"}};
  const std::string_view type = TextOr(body_, format["type"], "text");
  if (type == "grammar") {
    const std::string_view syntax = RequiredText(body_, format["syntax"]);
    const std::string_view rules = RequiredText(body_, format["definition"]);
    if (syntax == "regex") {
      input.Set("pattern", fmt::format("^(?:{})$", rules));
    } else if (syntax == "lark") {
      // A grammar cannot see through the escapes of a JSON string.
      body_.Ignore(path + ".format");
      Join(body_, "\n\n",
           "The input must match this Lark grammar:", description);
      Join(body_, "\n", rules, description);
    } else {
      RefuseWord(body_, format["syntax"], R"(and must be "lark" or "regex")");
    }
  } else if (type != "text") {
    RefuseWord(body_, format["type"], R"(and must be "text" or "grammar")");
  }
  Json properties;
  properties.Set(kInput, std::move(input));
  Json parameters = Json::Object{{"type", "object"}};
  parameters.Set("properties", std::move(properties));
  parameters.Set("required", Json::Array{Json(kInput)});
  parameters.Set("additionalProperties", false);
  return parameters;
}

std::string ReadFunctionName(BodyFields& body, const JsonReader& object) {
  const std::string_view space = TextOr(body, object["namespace"], "");
  const std::string_view name = ReadName(body, object["name"]);
  if (!body.Charge(2 * sizeof(std::string) + space.size() + name.size())) {
    return {};
  }
  return FunctionName(space, name);
}

std::string ReadChosenName(BodyFields& body, const JsonReader& tool) {
  const std::string_view type = RequiredText(body, tool["type"]);
  if (type != "function" && type != "custom") RefuseTool(body, tool["type"]);
  return ReadFunctionName(body, tool);
}

Json ArgumentsOfCustomInput(std::string input) {
  Json arguments;
  arguments.Set(kInput, std::move(input));
  return arguments;
}

std::string CustomInputOf(std::string_view arguments) {
  const auto input_of = [](std::string_view text) {
    return Json::Parse(text, "").value_or(Json()).Remove(kInput);
  };
  Json input = input_of(arguments);
  // Close the string before the escape in which it may have been cut off.
  constexpr size_t kLongestEscape = sizeof(R"(\ud83d\ude42)") - 1;
  for (size_t cut = 0; input.string() == nullptr &&
                       cut < std::min(kLongestEscape, arguments.size());
       ++cut) {
    input = input_of(
        fmt::format("{}\"}}", arguments.substr(0, arguments.size() - cut)));
  }
  return input.string() != nullptr ? std::move(*input.string()) : "";
}

}  // namespace quire::scheduler::responses
