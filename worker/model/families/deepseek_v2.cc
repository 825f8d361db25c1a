#include <algorithm>
#include <cmath>
#include <span>

#include "worker/model/families/families.h"
#include "worker/model/families/rope.h"

namespace quire::worker {
namespace {

// A bound on a head's key and value sizes, far above any real model's.
constexpr int32_t kMaxExpandedDim = 1 << 10;

void ReadLatentAttention(const ConfigReader& json, ModelConfig& config) {
  json.RefuseIfSet("attention_bias");
  config.latent = {
      .dim = json.Size("kv_lora_rank", kernels::kMaxLatentDim, 512),
      .key_dim = json.Size("qk_nope_head_dim", kMaxExpandedDim, 128),
      .value_dim = json.Size("v_head_dim", kMaxExpandedDim, 128),
      .query_rank = json.IsNull("q_lora_rank")
                        ? 0
                        : json.Size("q_lora_rank", kMaxWidth, 1536),
      .norm_epsilon = 1e-6F};  // Whatever rms_norm_eps says.
  config.rotary_dim =
      json.Size("qk_rope_head_dim", kernels::kMaxRotaryKeyDim, 64);
  if (config.rotary_dim % 2 != 0) {
    json.Refuse("qk_rope_head_dim", "must be even, since RoPE rotates pairs");
  }
  config.kv_heads = 1;
  config.head_dim = config.latent.dim + config.rotary_dim;
  ReadRope(json, {}, config);
  const double scale = ReadRopeScoreGain(json) /
                       std::sqrt(config.latent.key_dim + config.rotary_dim);
  for (LayerConfig& layer : config.layers) layer.attention_scale = scale;

  config.names.latent = {.query_down = "self_attn.q_a_proj",
                         .query_norm = "self_attn.q_a_layernorm",
                         .query = config.latent.query_rank > 0
                                      ? "self_attn.q_b_proj"
                                      : "self_attn.q_proj",
                         .down = "self_attn.kv_a_proj_with_mqa",
                         .norm = "self_attn.kv_a_layernorm",
                         .up = "self_attn.kv_b_proj"};
}

void ReadMixture(const ConfigReader& json, ModelConfig& config) {
  const int32_t first = std::max(0, json.Integer("first_k_dense_replace", 0));
  if (first >= std::ssize(config.layers)) return;
  // DeepSeek's own code acts on these three fields, and transformers does not.
  json.RefuseIfSet("norm_topk_prob");
  json.Size("moe_layer_freq", 1, 1);
  if (const auto name = json.Text("scoring_func", "softmax");
      name != "softmax") {
    json.RefuseValue("scoring_func", name, "softmax");
  }
  config.experts = ReadExperts(
      json, {.count_key = json.Either("num_experts", "n_routed_experts"),
             .count = 64,
             .width_key = "moe_intermediate_size",
             .width = 1407});
  ReadSharedExperts(json, config.experts);
  ReadExpertGroups(json, config.experts);
  config.experts.routing.scale = json.Positive("routed_scaling_factor", 1);
  for (LayerConfig& layer : std::span(config.layers).subspan(first)) {
    layer.has_experts = true;
  }
}

}  // namespace

ModelConfig DescribeDeepseekV2(const ConfigReader& json) {
  json.RefuseIfSet("mlp_bias");
  // head_dim is a placeholder: latent attention reads its sizes from other
  // fields.
  ModelConfig config = DescribeLlamaShape(
      json, {.max_positions = 2048, .vocab_size = 102400, .head_dim = 64});
  config.activation = json.Activation("hidden_act", "silu");
  ReadLatentAttention(json, config);
  ReadMixture(json, config);
  RefuseUnreadWindow(json, "sliding_window", config);
  return config;
}

}  // namespace quire::worker
