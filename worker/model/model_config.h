// One typed description of a model, whatever its family and however its
// config.json spells things. Nothing after this point knows a family's name.

#ifndef QUIRE_WORKER_MODEL_MODEL_CONFIG_H_
#define QUIRE_WORKER_MODEL_MODEL_CONFIG_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/step/cache_spec.h"
#include "kernels/layer_params.h"
#include "worker/model/families/experts_config.h"

namespace quire::worker {

// Divides every RoPE frequency by `factor`.
struct LinearScaling {
  double factor = 1;

  bool operator==(const LinearScaling&) const = default;
};

// Lowers the frequencies whose wavelength is long compared with the original
// context.
struct Llama3Scaling {
  double factor = 1;
  double low_freq_factor = 0;
  double high_freq_factor = 0;
  int32_t original_max_positions = 0;

  bool operator==(const Llama3Scaling&) const = default;
};

// Keeps the rotations that turn more than `beta_fast` times in the original
// context, slows those that turn fewer than `beta_slow` times, and blends the
// rest.
struct YarnScaling {
  double factor = 1;
  double beta_fast = 0;
  double beta_slow = 0;
  int32_t original_max_positions = 0;
  bool truncate = true;  // Whether the blend begins and ends at whole pairs.

  bool operator==(const YarnScaling&) const = default;
};

// Divides each frequency by a factor of its own. A sequence that is longer than
// the original context uses the long factors, at all its positions.
struct LongRopeScaling {
  std::vector<float> short_factors;
  std::vector<float> long_factors;
  int32_t original_max_positions = 0;

  bool operator==(const LongRopeScaling&) const = default;
};

struct RopeConfig {
  double theta = 0;
  std::variant<std::monostate, LinearScaling, Llama3Scaling, YarnScaling,
               LongRopeScaling>
      scaling;
  float amplitude = 1;  // Multiplies rotated queries and keys.

  bool operator==(const RopeConfig&) const = default;
};

struct LayerConfig {
  CacheSpec cache;
  float attention_scale = 1;
  int32_t rope = 0;          // An index into ModelConfig::ropes.
  bool has_experts = false;  // In place of the MLP.
};

// Latent attention (MLA). A token has one latent row and one rotary key, from
// which every head's key and value follow. The model's kv-head is that pair.
struct LatentConfig {
  bool enabled() const { return dim > 0; }

  int32_t dim = 0;
  int32_t key_dim = 0;  // Of a head's query and key, before their rotary part.
  int32_t value_dim = 0;
  int32_t query_rank = 0;  // 0 if one matrix makes the queries.
  float norm_epsilon = 0;
};

// The modules that latent attention has in place of `qkv`.
struct LatentNames {
  std::string query_down;  // Only with a query rank, as is query_norm.
  std::string query_norm;
  std::string query;
  std::string down;  // The latent row, then the rotary key.
  std::string norm;
  std::string up;  // For each head, its key and then its value.
};

// Where a checkpoint keeps each weight, as module names: ".weight" or ".bias"
// follows. A name is used only if ModelConfig says that the model has the
// part.
struct WeightNames {
  // The prefix of every name but the head's.
  std::string prefix;
  std::string embedding;
  std::string position_embedding;
  std::string final_norm;
  std::string head;
  // What a checkpoint may have in place of `prefix` and `head`.
  std::vector<std::string> other_prefixes;
  std::vector<std::string> other_heads;

  // The names below follow "`layers`.N.".
  std::string layers;
  std::string attention_norm;
  std::vector<std::string> qkv;  // Three modules, or one that stacks them.
  LatentNames latent;
  std::string q_norm;
  std::string k_norm;
  std::string attention_out;
  std::string attention_out_norm;
  std::string mlp_norm;
  // The gate, if any, then the up projection; or one module that stacks them.
  std::vector<std::string> mlp_in;
  std::string mlp_out;
  std::string mlp_out_norm;

  // Whether the layers' matrices are stored as [inputs, outputs].
  bool transposed = false;
};

struct ModelConfig {
  int32_t vocab_size = 0;
  int32_t hidden_size = 0;
  int32_t mlp_size = 0;
  int32_t q_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_dim = 0;
  int32_t rotary_dim = 0;  // How much of a head RoPE rotates.
  LatentConfig latent;
  int32_t max_positions = 0;
  std::vector<LayerConfig> layers;

  kernels::NormKind norm = kernels::NormKind::kRms;  // kLayer has a bias.
  float norm_epsilon = 0;
  float norm_offset = 0;  // Added to every norm's stored weights.
  // Multiplies the embedding, but not a tied head. Only for a model with RMS
  // norms after both attention and the MLP: see Weights::residual_unit.
  float embedding_scale = 1;
  kernels::ActivationKind activation = kernels::ActivationKind::kSilu;
  std::vector<RopeConfig> ropes;
  // A soft cap turns a logit x into cap * tanh(x / cap). 0 means no cap.
  float attention_soft_cap = 0;
  float output_soft_cap = 0;
  bool learned_positions = false;  // Adds a position embedding to the input.
  bool qk_norm = false;  // Normalises each head's query and key before RoPE.
  // Normalises the outputs of attention and of the MLP, as well as the inputs.
  bool output_norms = false;
  bool gated_mlp = false;
  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool tied_embeddings = false;  // Unless a head of its own is stored.
  ExpertsConfig experts;

  WeightNames names;
};

// Reads a config.json. A setting that Quire would compute wrongly is an error,
// which names the field and the values that are supported.
absl::StatusOr<ModelConfig> ResolveModelConfig(const JsonReader& json);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_MODEL_CONFIG_H_
