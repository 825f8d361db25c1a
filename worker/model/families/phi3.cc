#include "worker/model/families/families.h"

namespace quire::worker {

ModelConfig DescribePhi3(const ConfigReader& json) {
  ModelConfig config = DescribeLlamaLike(
      json, {.max_positions = 4096,
             .vocab_size = 32064,
             .hidden_size = 3072,
             .mlp_size = 8192,
             .norm_epsilon = 1e-5,
             .rope = {.original_max_positions = 4096, .may_be_partial = true}});
  // The long-context models state a window that no sequence can fill.
  const int32_t window =
      json.Size("sliding_window", kMaxPositions, config.max_positions);
  if (window < config.max_positions) {
    for (LayerConfig& layer : config.layers)
      layer.cache = CacheSpec::Window(window);
  }
  config.names.qkv = {"self_attn.qkv_proj"};
  config.names.mlp_in = {"mlp.gate_up_proj"};
  return config;
}

}  // namespace quire::worker
