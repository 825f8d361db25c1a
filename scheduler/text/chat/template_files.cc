#include "scheduler/text/chat/template_files.h"

#include <vector>

#include "common/files.h"
#include "common/status.h"
#include "common/text.h"
#include "common/utf8.h"

namespace quire::scheduler {
namespace {

absl::StatusOr<std::optional<TemplateSource>> ReadIfThere(
    ModelFiles& files, const std::string& name) {
  QUIRE_ASSIGN_OR_RETURN(const auto path, files.Find(name));
  if (!path) return std::nullopt;
  QUIRE_ASSIGN_OR_RETURN(std::string text, ReadFile(*path));
  return TemplateSource{name, std::move(text)};
}

// "chat_template" is one template, or a list of named ones.
absl::StatusOr<TemplateFiles> ReadInline(const JsonReader& field,
                                         const std::string& origin) {
  if (const std::string* text = field.value().string()) {
    return TemplateFiles{TemplateSource{origin, *text}};
  }
  TemplateFiles found;
  for (const JsonReader& entry :
       field.Elements().value_or(std::vector<JsonReader>())) {
    const auto name = entry["name"].As<std::string>();
    const auto text = entry["template"].As<std::string>();
    if (!name.ok() || !text.ok()) continue;
    const TemplateSource source{fmt::format("{} ({})", origin, *name), *text};
    if (*name == "default") found.standard = source;
    if (*name == "tool_use") found.tool_use = source;
  }
  if (found.standard || field.missing()) return found;
  return InvalidArgument(
      "{}: chat_template must be a template, or a list with one named "
      "\"default\"",
      origin);
}

}  // namespace

absl::StatusOr<TemplateFiles> ReadTemplateOverride(
    const std::filesystem::path& path) {
  QUIRE_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      text.find('\0') != std::string::npos) {
    return InvalidArgument("{} looks like UTF-16: save it as UTF-8",
                           path.string());
  }
  if (Trimmed(text).empty())
    return InvalidArgument("{} is empty", path.string());
  // Templates are also passed round inside JSON files.
  const auto json = JsonReader::ParseFromPython(text, path.string());
  if (path.extension() == ".json") QUIRE_RETURN_IF_ERROR(json.status());
  if (json.ok() && json->is_object()) {
    const JsonReader field = (*json)["chat_template"];
    if (!field.missing()) return ReadInline(field, path.string());
    return InvalidArgument("{} is JSON that has no chat_template",
                           path.string());
  }
  return TemplateFiles{TemplateSource{path.string(), std::move(text)}};
}

absl::StatusOr<TemplateFiles> ReadModelTemplates(
    ModelFiles& files, const TokenizerConfig& config) {
  TemplateFiles found;
  QUIRE_ASSIGN_OR_RETURN(found.standard,
                         ReadIfThere(files, "chat_template.jinja"));
  if (found.standard) {
    QUIRE_ASSIGN_OR_RETURN(
        found.tool_use,
        ReadIfThere(files, "additional_chat_templates/tool_use.jinja"));
  } else if (config.chat_template) {
    return ReadInline(*config.chat_template, "tokenizer_config.json");
  }
  return found;
}

}  // namespace quire::scheduler
