// Rotary position embeddings: from config.json to frequencies.

#ifndef QUIRE_WORKER_MODEL_FAMILIES_ROPE_H_
#define QUIRE_WORKER_MODEL_FAMILIES_ROPE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "worker/model/families/config_reader.h"
#include "worker/model/model_config.h"

namespace quire::worker {

// What families assume of the fields that a config leaves out.
struct RopeDefaults {
  double theta = 1e4;
  // Set only for Phi-3, which gives LongRoPE's original context only at the top
  // level, and once named that scaling "yarn". If empty, the original context
  // defaults to the model's context.
  std::optional<int32_t> original_max_positions;
  bool may_be_partial = false;  // Whether partial_rotary_factor is read.
};

// Gives `config`, whose sizes are set, the one RoPE that its layers share, and
// the context and rotary size that go with it. Reads rope_theta and
// rope_scaling (transformers 4) or rope_parameters (5).
void ReadRope(const ConfigReader& json, const RopeDefaults& defaults,
              ModelConfig& config);

// The factor on latent attention's scores that follows from a scaled RoPE's
// mscale_all_dim.
double ReadRopeScoreGain(const ConfigReader& json);

// For a model whose sliding-window and full-attention layers use different
// RoPEs.
struct RopePair {
  RopeConfig full;
  RopeConfig sliding;
};

// Reads rope_theta, rope_scaling and rope_local_base_freq (transformers 4) or
// rope_parameters by layer type (5), with Gemma 3's defaults.
RopePair ReadRopePair(const ConfigReader& json, const ModelConfig& config);

// The model's context length, as extended by YaRN. People often add YaRN to a
// config and leave max_position_embeddings as it was.
int32_t ContextWith(const RopeConfig& rope, int32_t max_positions);

// Whether `rope` can rotate every position without overflowing an angle or a
// score.
bool StaysFinite(const RopeConfig& rope, int32_t rotary_dim);

// The longest sequence that uses LongRoPE's short factors, or 0 with no
// LongRoPE.
int32_t ShortRopeLength(const ModelConfig& config);

inline constexpr int32_t kRopeSets = 2;

// Radians per position, as [kRopeSets, rotary_dim / 2]: with LongRoPE's short
// factors, then with its long ones. For any other RoPE the sets are equal.
std::vector<float> RopeFrequencies(const RopeConfig& rope, int32_t rotary_dim);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FAMILIES_ROPE_H_
