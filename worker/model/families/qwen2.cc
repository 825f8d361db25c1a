#include "worker/model/families/families.h"

namespace quire::worker {

LlamaLikeDefaults QwenDefaults(const ConfigReader& json) {
  LlamaLikeDefaults defaults = {
      .max_positions = 32768, .vocab_size = 151936, .mlp_size = 22016};
  // transformers defaults to 32 KV heads, which works only if that divides the
  // number of query heads.
  constexpr int32_t kKvHeads = 32;
  const int32_t q_heads =
      json.Size("num_attention_heads", kMaxHeads, defaults.q_heads);
  if (q_heads % kKvHeads == 0 && !json.IsNull("num_key_value_heads")) {
    defaults.kv_heads = kKvHeads;
  }
  return defaults;
}

CacheSpec ReadQwenWindow(const ConfigReader& json) {
  return json.Flag("use_sliding_window", false) ? ReadWindow(json)
                                                : CacheSpec::Full();
}

void ReadQwenWindows(const ConfigReader& json, ModelConfig& config) {
  const int32_t first = json.Integer("max_window_layers", 28);
  ReadLayerTypes(
      json, ReadQwenWindow(json),
      [first](int32_t layer) { return layer >= first; }, config);
}

ModelConfig DescribeQwen2(const ConfigReader& json) {
  ModelConfig config = DescribeLlamaLike(json, QwenDefaults(json));
  config.qkv_bias = true;
  ReadQwenWindows(json, config);
  return config;
}

}  // namespace quire::worker
