// Validates a client's sampling options and turns them into the engine's
// request.

#ifndef QUIRE_SCHEDULER_API_SAMPLING_OPTIONS_H_
#define QUIRE_SCHEDULER_API_SAMPLING_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/step/sampling_params.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/generation_defaults.h"
#include "scheduler/core/request.h"

namespace quire::scheduler {

inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopTokenIds = 1024;

// Checks every field of `options`, with errors that name it, and fills in the
// defaults. The request's id and prompt are left to the caller. A `max_tokens`
// of 0 becomes 1; it needs `echo` or `prompt_logprobs`.
absl::StatusOr<TokenRequest> ResolveOptions(const SamplingOptions& options,
                                            const GenerationDefaults& defaults,
                                            int32_t vocab_size,
                                            uint64_t fresh_seed,
                                            bool echo = false);

// Applies the model's limits on length where `options` sets none. `request` is
// from ResolveOptions, and has been given its prompt.
void ApplyDefaultLengths(const SamplingOptions& options,
                         const GenerationDefaults& defaults,
                         TokenRequest& request);

// The error for a request that comes before the vocabulary's size is known.
absl::Status NotReady();

// Each check below returns INVALID_ARGUMENT with the field at fault attached.

// Refuses a sampling setting that is out of range.
absl::Status CheckKnobs(const SamplingKnobs& knobs);

// Refuses too many stop strings, and one that is empty, too long or not UTF-8.
absl::Status CheckStopStrings(std::string_view field,
                              std::span<const std::string> stops);

// Refuses a list of over `limit` entries.
absl::Status CheckCount(std::string_view field, size_t count, size_t limit);

// Refuses an id outside the vocabulary.
absl::Status CheckTokenIds(std::string_view field, std::span<const TokenId> ids,
                           int32_t vocab_size);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_SAMPLING_OPTIONS_H_
