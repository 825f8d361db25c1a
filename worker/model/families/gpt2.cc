#include <cmath>
#include <vector>

#include "fmt/core.h"
#include "worker/model/families/families.h"

namespace quire::worker {
namespace {

WeightNames Gpt2Names() {
  return {
      .prefix = "transformer.",
      .embedding = "wte",
      .position_embedding = "wpe",
      .final_norm = "ln_f",
      .head = "lm_head",
      .other_prefixes = {"", "transformer.transformer."},
      .other_heads = {"transformer.lm_head"},
      .layers = "h",
      .attention_norm = "ln_1",
      .qkv = {"attn.c_attn"},
      .attention_out = "attn.c_proj",
      .mlp_norm = "ln_2",
      .mlp_in = {"mlp.c_fc"},
      .mlp_out = "mlp.c_proj",
      .transposed = true,
  };
}

std::vector<LayerConfig> ReadLayers(const ConfigReader& json, int head_dim) {
  std::vector<LayerConfig> layers(
      json.Size(json.Either("num_hidden_layers", "n_layer"), kMaxLayers, 12));
  const double scale =
      json.Flag("scale_attn_weights", true) ? 1 / std::sqrt(head_dim) : 1;
  const bool by_depth = json.Flag("scale_attn_by_inverse_layer_idx", false);
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].attention_scale = by_depth ? scale / (i + 1) : scale;
  }
  return layers;
}

}  // namespace

// As in transformers, a field's common name overrides GPT-2's own.
ModelConfig DescribeGpt2(const ConfigReader& json) {
  json.RefuseIfSet("add_cross_attention");
  ModelConfig config;
  config.vocab_size = json.Size("vocab_size", kMaxVocabSize, 50257);
  config.hidden_size =
      json.Size(json.Either("hidden_size", "n_embd"), kMaxWidth, 768);
  config.mlp_size = json.Size("n_inner", kMaxWidth, 4 * config.hidden_size);
  const auto heads_key = json.Either("num_attention_heads", "n_head");
  config.q_heads = json.Size(heads_key, kMaxHeads, 12);
  config.kv_heads = config.q_heads;
  config.head_dim = config.hidden_size / config.q_heads;
  if (config.hidden_size % config.q_heads != 0 ||
      config.head_dim > kernels::kMaxHeadDim) {
    json.Refuse(heads_key,
                fmt::format("must divide n_embd into heads of at most {}",
                            kernels::kMaxHeadDim));
  }
  config.max_positions =
      json.Size(json.Either("max_position_embeddings", "n_positions"),
                kMaxPositions, 1024);
  config.layers = ReadLayers(json, config.head_dim);
  config.norm = kernels::NormKind::kLayer;
  config.norm_epsilon = json.Positive("layer_norm_epsilon", 1e-5);
  config.activation = json.Activation("activation_function", "gelu_new");
  config.learned_positions = true;
  config.qkv_bias = true;
  config.attention_out_bias = true;
  config.mlp_bias = true;
  config.tied_embeddings = json.Flag("tie_word_embeddings", true);
  config.names = Gpt2Names();
  RefuseUnreadWindow(json, "sliding_window", config);
  return config;
}

}  // namespace quire::worker
