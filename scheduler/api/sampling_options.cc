#include "scheduler/api/sampling_options.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "common/error_details.h"
#include "common/status.h"
#include "common/step/sampling_params.h"
#include "common/utf8.h"

namespace quire::scheduler {
namespace {

constexpr size_t kMaxStopStringBytes = 1024;

template <typename T>
absl::Status CheckRange(
    std::string_view field, T value, std::type_identity_t<T> lowest,
    std::type_identity_t<T> highest = std::numeric_limits<T>::max()) {
  // Written so that NaN fails.
  if (value >= lowest && value <= highest) return absl::OkStatus();
  if (highest == std::numeric_limits<T>::max()) {
    return InvalidField(field, "is {}; it must be {}{} or more", value,
                        std::is_integral_v<T> ? "" : "finite, and ", lowest);
  }
  return InvalidField(field, "is {}; it must be from {} to {}", value, lowest,
                      highest);
}

absl::StatusOr<float> ResolveTemperature(const SamplingOptions& options,
                                         const GenerationDefaults& model) {
  // This is ambiguous: TGI would sample, and transformers would not.
  if (options.do_sample == false && options.temperature != 0.0F &&
      (options.temperature || options.top_k || options.top_p)) {
    return InvalidField("do_sample",
                        "is false, but temperature, top_k or top_p asks for "
                        "sampling: leave one of them out");
  }
  if (options.temperature) return *options.temperature;
  if (!options.do_sample.value_or(model.do_sample)) return 0.0F;
  if (options.do_sample && model.knobs.temperature == 0) return 1.0F;
  return model.knobs.temperature;
}

absl::StatusOr<SamplingKnobs> ResolveKnobs(const SamplingOptions& options,
                                           const GenerationDefaults& model,
                                           uint64_t fresh_seed) {
  const SamplingKnobs& defaults = model.knobs;
  QUIRE_ASSIGN_OR_RETURN(const float temperature,
                         ResolveTemperature(options, model));
  SamplingKnobs knobs = {
      .repetition_penalty =
          options.repetition_penalty.value_or(defaults.repetition_penalty),
      .presence_penalty =
          options.presence_penalty.value_or(defaults.presence_penalty),
      .frequency_penalty =
          options.frequency_penalty.value_or(defaults.frequency_penalty),
      .temperature = temperature,
      .top_k = options.top_k.value_or(defaults.top_k),
      .top_p = options.top_p.value_or(defaults.top_p),
      .min_p = options.min_p.value_or(defaults.min_p),
      .seed = options.seed ? static_cast<uint64_t>(*options.seed) : fresh_seed};
  QUIRE_RETURN_IF_ERROR(CheckKnobs(knobs));
  knobs.top_k = std::max(knobs.top_k, 0);
  return knobs;
}

// The result is sorted and has no duplicates.
absl::StatusOr<std::vector<TokenId>> ResolveStopTokens(
    const SamplingOptions& options, std::span<const TokenId> eos_tokens,
    int32_t vocab_size) {
  QUIRE_RETURN_IF_ERROR(CheckCount(
      "stop_token_ids", options.stop_token_ids.size(), kMaxStopTokenIds));
  std::vector<TokenId> tokens = options.stop_token_ids;
  QUIRE_RETURN_IF_ERROR(CheckTokenIds("stop_token_ids", tokens, vocab_size));
  for (const TokenId eos : eos_tokens) {
    // A config may name an id that its model can never draw.
    if (!options.ignore_eos && eos >= 0 && eos < vocab_size) {
      tokens.push_back(eos);
    }
  }
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  QUIRE_RETURN_IF_ERROR(
      WithField(CheckCount("stop_token_ids with the model's eos_token_id",
                           tokens.size(), kMaxStopTokens),
                "stop_token_ids"));
  return tokens;
}

absl::StatusOr<std::vector<LogitBias>> ResolveLogitBias(
    std::span<const LogitBias> given, int32_t vocab_size) {
  QUIRE_RETURN_IF_ERROR(
      CheckCount("logit_bias", given.size(), kMaxLogitBiases));
  std::vector<LogitBias> biases(given.begin(), given.end());
  std::sort(biases.begin(), biases.end(),
            [](LogitBias a, LogitBias b) { return a.token < b.token; });
  TokenId previous = -1;
  for (const LogitBias& entry : biases) {
    QUIRE_RETURN_IF_ERROR(
        CheckTokenIds("logit_bias", {&entry.token, 1}, vocab_size));
    QUIRE_RETURN_IF_ERROR(CheckRange("logit_bias", entry.bias, -100, 100));
    if (entry.token == previous) {
      return InvalidField("logit_bias", "has token id {} twice", previous);
    }
    previous = entry.token;
  }
  return biases;
}

// Adds the model's default biases to a request's `biases`, which are sorted by
// token.
absl::Status AddModelBiases(std::span<const LogitBias> model,
                            int32_t vocab_size,
                            std::vector<LogitBias>& biases) {
  const auto num_given = std::ssize(biases);
  for (const LogitBias& entry : model) {
    if (entry.token < 0 || entry.token >= vocab_size) continue;
    const auto end = biases.begin() + num_given;
    const auto given = std::partition_point(
        biases.begin(), end,
        [&](LogitBias other) { return other.token < entry.token; });
    if (given != end && given->token == entry.token) {
      // A model's ban is so large that the request's bias cannot undo it.
      given->bias += entry.bias;
    } else {
      biases.push_back(entry);
    }
  }
  return WithField(CheckCount("logit_bias with the model's own biases",
                              biases.size(), kMaxLogitBiases),
                   "logit_bias");
}

absl::StatusOr<int32_t> ResolveLogprobs(std::string_view field,
                                        std::optional<int32_t> count,
                                        int32_t vocab_size) {
  if (!count) return kNoLogprobs;
  QUIRE_RETURN_IF_ERROR(CheckRange(field, *count, 0, kMaxTopLogprobs));
  return std::min(*count, vocab_size);
}

absl::Status ResolveCounts(const SamplingOptions& options, bool echo,
                           TokenRequest& request) {
  const int32_t min_tokens = options.min_tokens.value_or(0);
  request.sampling.min_tokens = min_tokens;
  request.max_tokens =
      options.max_tokens.value_or(std::numeric_limits<int32_t>::max());
  request.num_choices = options.n.value_or(1);
  QUIRE_RETURN_IF_ERROR(CheckRange("n", request.num_choices, 1, kMaxChoices));
  const bool may_score = echo || options.prompt_logprobs.has_value();
  QUIRE_RETURN_IF_ERROR(
      CheckRange("max_tokens", request.max_tokens, may_score ? 0 : 1));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("min_tokens", min_tokens, 0, request.max_tokens));
  // A prompt's logprobs come with the first token, so scoring generates one.
  request.max_tokens = std::max(request.max_tokens, 1);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TokenRequest> ResolveOptions(const SamplingOptions& options,
                                            const GenerationDefaults& defaults,
                                            int32_t vocab_size,
                                            uint64_t fresh_seed, bool echo) {
  TokenRequest request;
  SamplingParams& sampling = request.sampling;
  QUIRE_RETURN_IF_ERROR(ResolveCounts(options, echo, request));
  QUIRE_RETURN_IF_ERROR(CheckStopStrings("stop", options.stop));
  QUIRE_ASSIGN_OR_RETURN(sampling.knobs,
                         ResolveKnobs(options, defaults, fresh_seed));
  QUIRE_ASSIGN_OR_RETURN(sampling.logit_bias,
                         ResolveLogitBias(options.logit_bias, vocab_size));
  QUIRE_RETURN_IF_ERROR(
      AddModelBiases(defaults.logit_bias, vocab_size, sampling.logit_bias));
  QUIRE_ASSIGN_OR_RETURN(
      sampling.stop_tokens,
      ResolveStopTokens(options, defaults.eos_tokens, vocab_size));
  QUIRE_ASSIGN_OR_RETURN(
      sampling.logprobs,
      ResolveLogprobs("logprobs", options.logprobs, vocab_size));
  QUIRE_ASSIGN_OR_RETURN(
      sampling.prompt_logprobs,
      ResolveLogprobs("prompt_logprobs", options.prompt_logprobs, vocab_size));
  return request;
}

void ApplyDefaultLengths(const SamplingOptions& options,
                         const GenerationDefaults& defaults,
                         TokenRequest& request) {
  const auto prompt_length = static_cast<int32_t>(request.prompt.size());
  // A prompt that is already past `max_length` is limited by the context alone.
  std::optional<int32_t> limit = defaults.max_new_tokens;
  if (!limit && defaults.max_length && *defaults.max_length > prompt_length) {
    limit = *defaults.max_length - prompt_length;
  }
  if (limit && !options.max_tokens) {
    request.max_tokens = std::max(*limit, request.sampling.min_tokens);
  }
  if (options.min_tokens) return;
  const int32_t minimum = defaults.min_new_tokens.value_or(
      std::max(defaults.min_length, prompt_length) - prompt_length);
  request.sampling.min_tokens = std::min(minimum, request.max_tokens);
}

absl::Status NotReady() {
  return Unavailable("the server is not ready: its workers are still loading");
}

absl::Status CheckKnobs(const SamplingKnobs& knobs) {
  absl::Status status = CheckRange("temperature", knobs.temperature, 0);
  status.Update(CheckRange("top_k", knobs.top_k, -1));
  status.Update(CheckRange("top_p", knobs.top_p, 0, 1));
  status.Update(CheckRange("min_p", knobs.min_p, 0, 1));
  status.Update(CheckRange("presence_penalty", knobs.presence_penalty, -2, 2));
  status.Update(
      CheckRange("frequency_penalty", knobs.frequency_penalty, -2, 2));
  if (!std::isfinite(knobs.repetition_penalty) ||
      knobs.repetition_penalty <= 0) {
    status.Update(InvalidField("repetition_penalty",
                               "is {}; it must be finite, and above 0",
                               knobs.repetition_penalty));
  }
  return status;
}

absl::Status CheckStopStrings(std::string_view field,
                              std::span<const std::string> stops) {
  QUIRE_RETURN_IF_ERROR(CheckCount(field, stops.size(), kMaxStopStrings));
  for (const std::string& stop : stops) {
    if (stop.empty() || stop.size() > kMaxStopStringBytes) {
      return InvalidField(
          field, "has a string of {} bytes; each must have from 1 to {}",
          stop.size(), kMaxStopStringBytes);
    }
    QUIRE_RETURN_IF_ERROR(
        WithField(WithContext(CheckUtf8(stop), field), field));
  }
  return absl::OkStatus();
}

absl::Status CheckCount(std::string_view field, size_t count, size_t limit) {
  if (count <= limit) return absl::OkStatus();
  return InvalidField(field, "has {} entries; the limit is {}", count, limit);
}

absl::Status CheckTokenIds(std::string_view field, std::span<const TokenId> ids,
                           int32_t vocab_size) {
  for (const TokenId id : ids) {
    if (id < 0 || id >= vocab_size) {
      return InvalidField(field,
                          "has token id {}, outside the vocabulary (0 to {})",
                          id, vocab_size - 1);
    }
  }
  return absl::OkStatus();
}

}  // namespace quire::scheduler
