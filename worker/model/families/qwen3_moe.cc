#include <algorithm>
#include <vector>

#include "worker/model/families/families.h"

namespace quire::worker {

ModelConfig DescribeQwen3Moe(const ConfigReader& json) {
  ModelConfig config = DescribeLlamaLike(json, {.max_positions = 32768,
                                                .vocab_size = 151936,
                                                .hidden_size = 2048,
                                                .mlp_size = 6144,
                                                .layers = 24,
                                                .kv_heads = 4});
  AddQwen3Attention(json, config);
  config.experts = ReadExperts(
      json, {.count_key = json.Either("num_local_experts", "num_experts"),
             .count = 128,
             .width_key = "moe_intermediate_size",
             .width = 768,
             .top_k = 8});
  config.experts.routing.renormalize = json.Flag("norm_topk_prob", false);

  // Unlike in dense Qwens, max_window_layers exempts no layer.
  const CacheSpec cache = ReadQwenWindow(json);
  const int32_t step = json.Size("decoder_sparse_step", kMaxLayers, 1);
  const std::vector<int32_t> dense = json.Integers("mlp_only_layers");
  for (int32_t i = 0; i < std::ssize(config.layers); ++i) {
    config.layers[i].cache = cache;
    config.layers[i].has_experts =
        (i + 1) % step == 0 && std::ranges::count(dense, i) == 0;
  }
  return config;
}

}  // namespace quire::worker
