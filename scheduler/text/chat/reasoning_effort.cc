#include "scheduler/text/chat/reasoning_effort.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "common/error_details.h"
#include "fmt/format.h"

namespace quire::scheduler {
namespace {

constexpr std::array<std::string_view, 7> kLevels = {
    "none", "minimal", "low", "medium", "high", "xhigh", "max"};
enum Level { kNone = 0, kLow = 2, kHigh = 4 };

// The higher level wins a tie, and no effort is rounded down to none.
std::optional<int> Nearest(const std::vector<int>& levels, int wanted) {
  std::optional<int> nearest;
  for (const int level : levels) {
    if (level == kNone && wanted != kNone) continue;
    if (!nearest || std::abs(level - wanted) <= std::abs(*nearest - wanted)) {
      nearest = level;
    }
  }
  return nearest;
}

}  // namespace

ReasoningEffort::ReasoningEffort(const ToolFormat& format, Probe probe) {
  // DeepSeek's and Granite's switch. Other templates use the name for a text.
  const auto on = probe({{"thinking", true}});
  const auto off = probe({{"thinking", false}});
  if (on.ok() && off.ok() && *on != *off) switches_.emplace_back("thinking");

  for (int level = 0; level < std::ssize(kLevels); ++level) {
    // Harmony's template prints any word, but its models know only three.
    if (format.name == "harmony" && (level < kLow || level > kHigh)) continue;
    Json::Object variables = {{"reasoning_effort", kLevels[level]}};
    for (const std::string_view name : switches_) {
      variables.emplace_back(name, level != kNone);
    }
    if (probe(variables).ok()) levels_.push_back(level);
  }
}

absl::StatusOr<Json::Object> ReasoningEffort::VariablesFor(
    const ChatPrompt& chat) const {
  const std::string_view level = chat.reasoning_effort;
  Json::Object variables;
  if (level.empty() && !chat.enable_thinking) return variables;
  const auto wanted =
      static_cast<int>(std::ranges::find(kLevels, level) - kLevels.begin());
  if (!level.empty() && wanted == std::ssize(kLevels)) {
    return InvalidField("reasoning_effort", "must be one of {}",
                        fmt::join(kLevels, ", "));
  }
  bool thinks = chat.enable_thinking || wanted != kNone;
  for (const std::string_view name : switches_) {
    if (const bool* given = chat.kwargs[name].boolean()) thinks = *given;
  }
  for (const std::string_view name : switches_) {
    variables.emplace_back(name, thinks);
  }
  // A template that is told to think may refuse an effort of none.
  if (level.empty() || (thinks && wanted == kNone)) return variables;
  if (const std::optional<int> nearest = Nearest(levels_, wanted)) {
    variables.emplace_back("reasoning_effort", kLevels[*nearest]);
  }
  return variables;
}

}  // namespace quire::scheduler
