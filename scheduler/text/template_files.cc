#include "scheduler/text/template_files.h"

#include <string_view>

#include "common/files.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::scheduler {
namespace {

constexpr const char* kConfig = "tokenizer_config.json";

absl::StatusOr<std::optional<TemplateSource>> ReadIfThere(
    ModelFiles& files, const std::string& name) {
  QUIRE_ASSIGN_OR_RETURN(const auto path, files.Find(name));
  if (!path) return std::nullopt;
  QUIRE_ASSIGN_OR_RETURN(std::string text, ReadFile(*path));
  return TemplateSource{name, std::move(text)};
}

// Null if there is no such file.
absl::StatusOr<Json> ReadJson(ModelFiles& files, const std::string& name) {
  QUIRE_ASSIGN_OR_RETURN(const auto file, ReadIfThere(files, name));
  if (!file) return Json();
  return Json::Parse(file->text, name);
}

// A token is a string, or an object that has it as "content".
void AddTokens(const Json& config, Json::Object& tokens) {
  if (config.object() == nullptr) return;
  for (const auto& [name, token] : *config.object()) {
    const Json& text = token.object() != nullptr ? token["content"] : token;
    if (name.ends_with("_token") && text.string() != nullptr)
      tokens.emplace_back(name, text);
  }
}

absl::StatusOr<Json> ReadSpecialTokens(ModelFiles& files, const Json& config) {
  QUIRE_ASSIGN_OR_RETURN(const Json map,
                         ReadJson(files, "special_tokens_map.json"));
  // The later of two counts. The map wins only over a config of the old kind.
  const bool old = config["added_tokens_decoder"].is_null();
  Json::Object tokens;
  AddTokens(old ? config : map, tokens);
  AddTokens(old ? map : config, tokens);
  AddTokens(config["extra_special_tokens"], tokens);
  return Json(std::move(tokens));
}

// "chat_template" is one template, or a list of named ones.
absl::Status ReadInline(const Json& config, const std::string& origin,
                        TemplateFiles& found) {
  const Json& field = config["chat_template"];
  if (field.is_null()) return absl::OkStatus();
  if (field.string() != nullptr) {
    found.standard = {origin, *field.string()};
    return absl::OkStatus();
  }
  const Json::Array none;
  for (const Json& entry : field.array() != nullptr ? *field.array() : none) {
    const std::string* name = entry["name"].string();
    const std::string* text = entry["template"].string();
    if (name == nullptr || text == nullptr) continue;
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
  const absl::StatusOr<Json> json = Json::Parse(text, path.string());
  if (path.extension() == ".json") QUIRE_RETURN_IF_ERROR(json.status());
  if (json.ok() && json->object() != nullptr) {
    QUIRE_RETURN_IF_ERROR(ReadInline(*json, path.string(), found));
    if (found.standard) return absl::OkStatus();
    return InvalidArgument("{} is JSON that has no chat_template",
                           path.string());
  }
  found.standard = {path.string(), std::move(text)};
  return absl::OkStatus();
}

absl::Status ReadModelTemplates(ModelFiles& files, const Json& config,
                                TemplateFiles& found) {
  QUIRE_ASSIGN_OR_RETURN(found.standard,
                         ReadIfThere(files, "chat_template.jinja"));
  if (!found.standard) return ReadInline(config, kConfig, found);
  QUIRE_ASSIGN_OR_RETURN(
      found.tool_use,
      ReadIfThere(files, "additional_chat_templates/tool_use.jinja"));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TemplateFiles> ReadTemplateFiles(
    ModelFiles& files, const std::filesystem::path& override_file) {
  QUIRE_ASSIGN_OR_RETURN(const Json config, ReadJson(files, kConfig));
  TemplateFiles found;
  QUIRE_RETURN_IF_ERROR(override_file.empty()
                            ? ReadModelTemplates(files, config, found)
                            : ReadOverride(override_file, found));
  if (found.standard) {
    QUIRE_ASSIGN_OR_RETURN(found.special_tokens,
                           ReadSpecialTokens(files, config));
  }
  return found;
}

}  // namespace quire::scheduler
