#include "worker/model/families.h"

namespace quire::worker {

int32_t ReadQwenWindow(const ConfigReader& json) {
  const bool slides =
      json.Flag("use_sliding_window", false) && !json.IsNull("sliding_window");
  return slides ? json.Size("sliding_window", kMaxPositions, 4096)
                : kFullAttention;
}

void ReadQwenWindows(const ConfigReader& json, ModelConfig& config) {
  const int32_t first = json.Integer("max_window_layers", 28);
  ReadLayerTypes(
      json, ReadQwenWindow(json),
      [first](int32_t layer) { return layer >= first; }, config);
}

ModelConfig DescribeQwen2(const ConfigReader& json) {
  ModelConfig config = DescribeLlamaLike(json, {.max_positions = 32768});
  config.qkv_bias = true;
  ReadQwenWindows(json, config);
  return config;
}

}  // namespace quire::worker
