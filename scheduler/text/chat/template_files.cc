#include "scheduler/text/chat/template_files.h"

#include <string_view>
#include <vector>

#include "common/files.h"
#include "common/status.h"
#include "common/text.h"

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
absl::Status ReadInline(const JsonReader& field, const std::string& origin,
                        TemplateFiles& found) {
  if (field.missing()) return absl::OkStatus();
  if (const auto text = field.As<std::string>(); text.ok()) {
    found.standard = {origin, *text};
    return absl::OkStatus();
  }
  for (const JsonReader& entry :
       field.Elements().value_or(std::vector<JsonReader>())) {
    const auto name = entry["name"].As<std::string>();
    const auto text = entry["template"].As<std::string>();
    if (!name.ok() || !text.ok()) continue;
    const TemplateSource source{fmt::format("{} ({})", origin, *name), *text};
    if (*name == "default") found.standard = source;
    if (*name == "tool_use") found.tool_use = source;
  }
  if (found.standard) return absl::OkStatus();
  return InvalidArgument(
      "{}: chat_template must be a template, or a list with one named "
      "\"default\"",
      origin);
}

absl::Status ReadOverride(const std::filesystem::path& path,
                          TemplateFiles& found) {
  QUIRE_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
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
    QUIRE_RETURN_IF_ERROR(
        ReadInline((*json)["chat_template"], path.string(), found));
    if (found.standard) return absl::OkStatus();
    return InvalidArgument("{} is JSON that has no chat_template",
                           path.string());
  }
  found.standard = {path.string(), std::move(text)};
  return absl::OkStatus();
}

absl::Status ReadModelTemplates(ModelFiles& files,
                                const TokenizerConfig& config,
                                TemplateFiles& found) {
  QUIRE_ASSIGN_OR_RETURN(found.standard,
                         ReadIfThere(files, "chat_template.jinja"));
  if (!found.standard) {
    return config.chat_template ? ReadInline(*config.chat_template,
                                             "tokenizer_config.json", found)
                                : absl::OkStatus();
  }
  QUIRE_ASSIGN_OR_RETURN(
      found.tool_use,
      ReadIfThere(files, "additional_chat_templates/tool_use.jinja"));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TemplateFiles> ReadTemplateFiles(
    ModelFiles& files, const TokenizerConfig& config,
    const std::filesystem::path& override_file) {
  TemplateFiles found;
  QUIRE_RETURN_IF_ERROR(override_file.empty()
                            ? ReadModelTemplates(files, config, found)
                            : ReadOverride(override_file, found));
  return found;
}

}  // namespace quire::scheduler
