#include "worker/model/families/families.h"

namespace quire::worker {

void AddQwen3Attention(const ConfigReader& json, ModelConfig& config) {
  config.qkv_bias = json.Flag("attention_bias", false);
  config.attention_out_bias = config.qkv_bias;
  config.qk_norm = true;
}

ModelConfig DescribeQwen3(const ConfigReader& json) {
  LlamaLikeDefaults defaults = QwenDefaults(json);
  if (!json.IsNull("head_dim")) defaults.head_dim = 128;
  ModelConfig config = DescribeLlamaLike(json, defaults);
  AddQwen3Attention(json, config);
  ReadQwenWindows(json, config);
  return config;
}

}  // namespace quire::worker
