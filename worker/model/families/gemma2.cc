#include <cmath>

#include "worker/model/families/families.h"
#include "worker/model/families/rope.h"

namespace quire::worker {
namespace {

float ReadSoftCap(const ConfigReader& json, std::string_view key,
                  double fallback) {
  return json.IsNull(key) ? 0 : json.Positive(key, fallback);
}

}  // namespace

ModelConfig DescribeGemmaLike(const ConfigReader& json, int32_t max_positions,
                              int32_t vocab_size, int32_t period) {
  json.RefuseIfSet("use_bidirectional_attention");
  // Published multimodal configs leave out every field that has its default.
  ModelConfig config = DescribeLlamaShape(json, {.max_positions = max_positions,
                                                 .vocab_size = vocab_size,
                                                 .hidden_size = 2304,
                                                 .mlp_size = 9216,
                                                 .layers = 26,
                                                 .q_heads = 8,
                                                 .kv_heads = 4,
                                                 .head_dim = 256,
                                                 .tied_embeddings = true});
  ReadLayerTypes(
      json, CacheSpec::Window(json.Size("sliding_window", kMaxPositions, 4096)),
      [period](int32_t layer) { return (layer + 1) % period != 0; }, config);
  const double scalar = json.Positive("query_pre_attn_scalar", 256);
  for (LayerConfig& layer : config.layers) {
    layer.attention_scale = 1 / std::sqrt(scalar);
    if (layer.cache.is_window() && json.IsNull("sliding_window")) {
      json.Refuse("sliding_window", "must not be null if any layer slides");
    }
  }
  config.qkv_bias = json.Flag("attention_bias", false);
  config.attention_out_bias = config.qkv_bias;
  config.activation = json.Activation("hidden_activation", "gelu_pytorch_tanh");
  config.output_norms = true;
  config.norm_offset = 1;
  config.embedding_scale = std::sqrt(config.hidden_size);

  WeightNames& names = config.names;
  names.attention_out_norm = "post_attention_layernorm";
  names.mlp_norm = "pre_feedforward_layernorm";
  names.mlp_out_norm = "post_feedforward_layernorm";
  return config;
}

ModelConfig DescribeGemma2(const ConfigReader& json) {
  ModelConfig config = DescribeGemmaLike(json, /*max_positions=*/8192,
                                         /*vocab_size=*/256000, /*period=*/2);
  ReadRope(json, {}, config);
  config.attention_soft_cap = ReadSoftCap(json, "attn_logit_softcapping", 50);
  config.output_soft_cap = ReadSoftCap(json, "final_logit_softcapping", 30);
  return config;
}

}  // namespace quire::worker
