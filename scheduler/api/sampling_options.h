// From what a client asked for to what the engine runs.

#ifndef QUIRE_SCHEDULER_API_SAMPLING_OPTIONS_H_
#define QUIRE_SCHEDULER_API_SAMPLING_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "common/sampling_params.h"
#include "scheduler/api/generation.h"
#include "scheduler/core/request.h"

namespace quire::scheduler {

// What the model's files say for the fields that a request leaves unset.
struct GenerationDefaults {
  // Reads generation_config.json, if there is one, and takes end-of-sequence
  // ids from config.json if it has none.
  static absl::StatusOr<GenerationDefaults> Load(ModelFiles& files);

  SamplingKnobs knobs;
  int32_t max_tokens = std::numeric_limits<int32_t>::max();
  std::vector<TokenId> eos_tokens;
};

// Checks every field of `options`, with errors that name it, and fills in the
// defaults. The request's id and prompt are left to the caller. A `max_tokens`
// of 0 becomes 1; it needs `echo` or `prompt_logprobs`.
absl::StatusOr<TokenRequest> ResolveOptions(const SamplingOptions& options,
                                            const GenerationDefaults& defaults,
                                            int32_t vocab_size,
                                            uint64_t fresh_seed,
                                            bool echo = false);

// InvalidArgument, naming `field`, for a list with too many entries.
absl::Status CheckCount(std::string_view field, size_t count, size_t most);

// InvalidArgument, naming `field`, for an id outside the vocabulary.
absl::Status CheckTokenIds(std::string_view field, std::span<const TokenId> ids,
                           int32_t vocab_size);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_SAMPLING_OPTIONS_H_
