#include <cmath>

#include "worker/model/families/families.h"
#include "worker/model/families/rope.h"

namespace quire::worker {
namespace {

WeightNames LlamaNames() {
  return {
      .prefix = "model.",
      .embedding = "embed_tokens",
      .final_norm = "norm",
      .head = "lm_head",
      .other_prefixes = {"", "model.model."},
      .other_heads = {"model.lm_head"},
      .layers = "layers",
      .attention_norm = "input_layernorm",
      .qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
      .q_norm = "self_attn.q_norm",
      .k_norm = "self_attn.k_norm",
      .attention_out = "self_attn.o_proj",
      .mlp_norm = "post_attention_layernorm",
      .mlp_in = {"mlp.gate_proj", "mlp.up_proj"},
      .mlp_out = "mlp.down_proj",
  };
}

}  // namespace

ModelConfig DescribeLlamaShape(const ConfigReader& json,
                               const LlamaLikeDefaults& defaults) {
  ModelConfig config;
  config.vocab_size =
      json.Size("vocab_size", kMaxVocabSize, defaults.vocab_size);
  config.hidden_size =
      json.Size("hidden_size", kMaxWidth, defaults.hidden_size);
  config.mlp_size =
      json.Size("intermediate_size", kMaxWidth, defaults.mlp_size);
  config.q_heads =
      json.Size("num_attention_heads", kMaxHeads, defaults.q_heads);
  config.kv_heads = json.Size("num_key_value_heads", kMaxHeads,
                              defaults.kv_heads.value_or(config.q_heads));
  if (config.q_heads % config.kv_heads != 0) {
    json.Refuse("num_key_value_heads", "must divide num_attention_heads");
  }
  config.head_dim = json.Size(
      "head_dim", kernels::kMaxHeadDim,
      defaults.head_dim.value_or(config.hidden_size / config.q_heads));
  if (config.head_dim % 2 != 0) {
    json.Refuse("head_dim", "must be even, since RoPE rotates pairs");
  }
  config.rotary_dim = config.head_dim;
  config.max_positions = json.Size("max_position_embeddings", kMaxPositions,
                                   defaults.max_positions);
  config.layers.assign(
      json.Size("num_hidden_layers", kMaxLayers, defaults.layers),
      {.attention_scale = static_cast<float>(1 / std::sqrt(config.head_dim))});
  config.norm_epsilon = json.Positive("rms_norm_eps", defaults.norm_epsilon);
  config.gated_mlp = true;
  config.tied_embeddings =
      json.Flag("tie_word_embeddings", defaults.tied_embeddings);
  config.names = LlamaNames();
  return config;
}

ModelConfig DescribeLlamaLike(const ConfigReader& json,
                              const LlamaLikeDefaults& defaults) {
  ModelConfig config = DescribeLlamaShape(json, defaults);
  config.activation = json.Activation("hidden_act", "silu");
  ReadRope(json, defaults.rope, config);
  return config;
}

ModelConfig DescribeLlama(const ConfigReader& json) {
  ModelConfig config = DescribeLlamaLike(json, {.max_positions = 2048});
  config.qkv_bias = json.Flag("attention_bias", false);
  config.attention_out_bias = config.qkv_bias;
  config.mlp_bias = json.Flag("mlp_bias", false);
  RefuseUnreadWindow(json, "sliding_window", config);
  return config;
}

}  // namespace quire::worker
