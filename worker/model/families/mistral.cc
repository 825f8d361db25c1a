#include "worker/model/families/families.h"

namespace quire::worker {

ModelConfig DescribeMistral(const ConfigReader& json) {
  LlamaLikeDefaults defaults = {.max_positions = 131072, .mlp_size = 14336};
  if (!json.IsNull("num_key_value_heads")) defaults.kv_heads = 8;
  ModelConfig config = DescribeLlamaLike(json, defaults);
  ReadLayerTypes(
      json, ReadWindow(json), [](int32_t /*layer*/) { return true; }, config);
  return config;
}

}  // namespace quire::worker
