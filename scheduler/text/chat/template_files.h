// Finds a model's chat templates, where transformers does.

#ifndef QUIRE_SCHEDULER_TEXT_CHAT_TEMPLATE_FILES_H_
#define QUIRE_SCHEDULER_TEXT_CHAT_TEMPLATE_FILES_H_

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "scheduler/text/tokenizer/tokenizer_config.h"

namespace quire::scheduler {

struct TemplateSource {
  std::string origin;  // For errors.
  std::string text;
};

struct TemplateFiles {
  std::optional<TemplateSource> standard;
  std::optional<TemplateSource> tool_use;  // Preferred when there are tools.
};

// For both functions, a file with the wrong contents is InvalidArgument.
absl::StatusOr<TemplateFiles> ReadModelTemplates(ModelFiles& files,
                                                 const TokenizerConfig& config);
// Reads the file of --chat-template.
absl::StatusOr<TemplateFiles> ReadTemplateOverride(
    const std::filesystem::path& path);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_CHAT_TEMPLATE_FILES_H_
