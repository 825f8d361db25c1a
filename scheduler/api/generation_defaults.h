#ifndef QUIRE_SCHEDULER_API_GENERATION_DEFAULTS_H_
#define QUIRE_SCHEDULER_API_GENERATION_DEFAULTS_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "common/step/sampling_params.h"

namespace quire::scheduler {

// What a model's files say about generating from it: transformers'
// GenerationConfig.
struct GenerationDefaults {
  // A bias that bans a token. The sampler's sums saturate there.
  static constexpr float kBanned = std::numeric_limits<float>::lowest();

  // Reads `replacement` if it is given, or else generation_config.json, or else
  // config.json. The first of them that has end-of-sequence ids supplies
  // those. A setting that would change the answer and that Quire lacks is an
  // error that names it.
  static absl::StatusOr<GenerationDefaults> Load(
      ModelFiles& files, const std::string& replacement = "");

  // Defaults for the fields that a request leaves unset.
  SamplingKnobs knobs;
  bool do_sample = true;  // If false, the temperature is 0 instead.
  std::optional<int32_t> max_new_tokens;
  std::optional<int32_t> min_new_tokens;
  // These two lengths include the prompt. The two above override them.
  std::optional<int32_t> max_length;
  int32_t min_length = 0;

  // Added to every request's own.
  std::vector<TokenId> eos_tokens;
  std::vector<std::string> stop_strings;
  std::vector<LogitBias> logit_bias;  // No token twice.

  std::string source;  // The text of the file that these came from.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GENERATION_DEFAULTS_H_
