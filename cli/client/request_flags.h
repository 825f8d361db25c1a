// The flags that shape a request, which generate, chat and batch share.

#ifndef QUIRE_CLI_CLIENT_REQUEST_FLAGS_H_
#define QUIRE_CLI_CLIENT_REQUEST_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/client/output_flags.h"
#include "common/flags/command.h"
#include "quire/v1/inference.pb.h"

namespace quire::cli {

// The default limit for a plain-text prompt, because a model that was not tuned
// to chat may never stop.
inline constexpr int kDefaultMaxTokens = 256;

// A flag that is not given takes the model's default.
struct SamplingFlags {
  std::optional<int> max_tokens;
  std::optional<int> min_tokens;
  std::optional<double> temperature;
  std::optional<int> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<int64_t> seed;
  std::vector<std::string> stop;
  bool ignore_eos = false;
  std::string reasoning_effort;
  std::optional<int> thinking_budget;
};

FlagGroup FlagsOf(SamplingFlags* flags);

// A request with the settings of these flags, to which a caller adds its input.
// It has a `chat` only to hold a reasoning effort.
absl::StatusOr<v1::GenerateRequest> SettingsOf(const SamplingFlags& sampling,
                                               const OutputFlags& output);

// Whether a plain-text prompt goes to the model as it is or as a chat.
struct PromptStyle {
  bool raw = false;
  std::string system;
};

Flag RawFlag(PromptStyle* style);
Flag SystemFlag(std::string* system);

// Returns `flag`, changed to refuse text that is not UTF-8.
Flag Utf8Only(Flag flag);

// True with --raw. Also true if the server has no chat template, and then a
// note goes to stderr.
bool NeedsRawPrompt(const PromptStyle& style,
                    const v1::GetStatusResponse& server);

// The text of a raw prompt, with any system prompt as its first paragraph.
std::string RawPrompt(std::string_view prompt, const PromptStyle& style);

void AddMessage(std::string_view role, std::string_view content,
                v1::Chat* chat);

}  // namespace quire::cli

#endif  // QUIRE_CLI_CLIENT_REQUEST_FLAGS_H_
