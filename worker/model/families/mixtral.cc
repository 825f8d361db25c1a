#include "worker/model/families/families.h"

namespace quire::worker {

ModelConfig DescribeMixtral(const ConfigReader& json) {
  LlamaLikeDefaults defaults = {.max_positions = 131072,
                                .mlp_size = 14336,
                                .norm_epsilon = 1e-5,
                                .rope = {.theta = 1e6}};
  if (!json.IsNull("num_key_value_heads")) defaults.kv_heads = 8;
  ModelConfig config = DescribeLlamaLike(json, defaults);
  config.experts = ReadExperts(
      json, {.count_key = json.Either("num_experts", "num_local_experts"),
             .count = 8,
             .width_key = "intermediate_size",
             .width = config.mlp_size,
             .top_k = 2});
  config.experts.routing.renormalize = true;
  config.experts.names = {
      .block = "block_sparse_moe", .gate = "w1", .up = "w3", .down = "w2"};
  const CacheSpec cache =
      json.Has("sliding_window") ? ReadWindow(json) : CacheSpec::Full();
  for (LayerConfig& layer : config.layers) {
    layer.cache = cache;
    layer.has_experts = true;
  }
  return config;
}

}  // namespace quire::worker
