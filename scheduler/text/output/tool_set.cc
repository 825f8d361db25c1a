#include "scheduler/text/output/tool_set.h"

#include <set>
#include <utility>

#include "common/error_details.h"
#include "common/escape.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

absl::StatusOr<std::string> SpellName(const ToolFormat& format,
                                      const JsonReader& field) {
  QUIRE_ASSIGN_OR_RETURN(std::string name, field.As<std::string>());
  if (name.empty() || name.size() > ToolSet::kMaxNameBytes) {
    return field.Error(
        fmt::format("must have from 1 to {} bytes", ToolSet::kMaxNameBytes));
  }
  if (format.escapes_names()) {
    const std::string quoted = Json(std::move(name)).Dump();
    return quoted.substr(1, quoted.size() - 2);
  }
  const size_t end = name.find_first_of(format.name_ends);
  if (end == std::string::npos) return name;
  return field.Error(
      fmt::format("has {}, which ends a name in this model's format, {}",
                  Quoted(name.substr(end, 1)), format.name));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ToolSet>> ToolSet::Create(
    const ToolFormat& format, const Json& tools, const ToolChoice& choice) {
  auto set = std::make_shared<ToolSet>();
  set->required_ = choice.mode == ToolChoice::Mode::kRequired;
  set->parallel_ = choice.parallel && format.parallel;
  const std::set<std::string_view> chosen(choice.names.begin(),
                                          choice.names.end());
  std::set<std::string_view> names;
  const JsonReader list = JsonReader::OfRequest(tools, "tools");
  for (size_t i = 0; i < list.size(); ++i) {
    const JsonReader given = list.At(i);
    const JsonReader function = FunctionOf(given);
    QUIRE_ASSIGN_OR_RETURN(std::string spelling,
                           SpellName(format, function["name"]));
    const std::string& name = *function["name"].value().string();
    if (!names.insert(name).second)
      return function["name"].Error("is the name of an earlier tool too");
    if (!chosen.empty() && !chosen.contains(name)) continue;
    // Some clients put the flag beside the function, and some inside it.
    QUIRE_ASSIGN_OR_RETURN(const bool beside, given["strict"].AsOr(false));
    QUIRE_ASSIGN_OR_RETURN(const bool inside, function["strict"].AsOr(false));
    Tool tool = {.name = name, .index = i, .strict = beside || inside};
    if (format.arguments.kind == ArgumentSyntax::Kind::kTagged)
      tool.arguments = ArgumentTypes::Of(function["parameters"].value());
    set->tools_.emplace(std::move(spelling), std::move(tool));
  }
  for (const std::string_view name : chosen) {
    if (names.contains(name)) continue;
    return InvalidField("tool_choice", "names {}, which is not in tools",
                        Quoted(name.substr(0, kMaxNameBytes)));
  }
  if (set->tools_.empty()) return InvalidField("tools", "must not be empty");
  return set;
}

JsonReader ToolSet::FunctionOf(const JsonReader& tool) {
  return tool["function"].missing() ? tool : tool["function"];
}

}  // namespace quire::scheduler
