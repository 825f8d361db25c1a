// The model families. Each is one file, NAME.cc, that turns config.json
// into a ModelConfig; model_config.cc lists them.

#ifndef QUIRE_WORKER_MODEL_FAMILIES_FAMILIES_H_
#define QUIRE_WORKER_MODEL_FAMILIES_FAMILIES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "worker/model/families/config_reader.h"
#include "worker/model/families/rope.h"
#include "worker/model/model_config.h"

namespace quire::worker {

ModelConfig DescribeDeepseekV2(const ConfigReader& json);
ModelConfig DescribeGemma2(const ConfigReader& json);
ModelConfig DescribeGemma3(const ConfigReader& json);
ModelConfig DescribeGemma3Text(const ConfigReader& json);
ModelConfig DescribeGpt2(const ConfigReader& json);
ModelConfig DescribeLlama(const ConfigReader& json);
ModelConfig DescribeMistral(const ConfigReader& json);
ModelConfig DescribeMixtral(const ConfigReader& json);
ModelConfig DescribePhi3(const ConfigReader& json);
ModelConfig DescribeQwen2(const ConfigReader& json);
ModelConfig DescribeQwen3(const ConfigReader& json);
ModelConfig DescribeQwen3Moe(const ConfigReader& json);

// The rest of this file is what several families share.

// The defaults in which Llama's descendants differ, as transformers has them.
struct LlamaLikeDefaults {
  int32_t max_positions = 0;
  int32_t vocab_size = 32000;
  int32_t hidden_size = 4096;
  int32_t mlp_size = 11008;
  int32_t layers = 32;
  int32_t q_heads = 32;
  std::optional<int32_t> kv_heads;  // Empty for as many as query heads.
  std::optional<int32_t> head_dim;  // Empty for hidden_size / heads.
  bool tied_embeddings = false;
  double norm_epsilon = 1e-6;
  RopeDefaults rope;
};

// Reads Llama's sizes, norms and weight names.
ModelConfig DescribeLlamaShape(const ConfigReader& json,
                               const LlamaLikeDefaults& defaults);

// DescribeLlamaShape, plus Llama's activation and RoPE. The result has no
// biases and no sliding windows.
ModelConfig DescribeLlamaLike(const ConfigReader& json,
                              const LlamaLikeDefaults& defaults);

// Llama's shape with Gemma's norms, scales and activation, and a window in all
// but every `period`-th layer. The caller adds RoPE.
ModelConfig DescribeGemmaLike(const ConfigReader& json, int32_t max_positions,
                              int32_t vocab_size, int32_t period);

// The cache of a sliding layer, which is full if sliding_window is null.
CacheSpec ReadWindow(const ConfigReader& json);

// Gives `sliding` to the layers that layer_types calls sliding or, without that
// field, to those whose index `slides`.
void ReadLayerTypes(const ConfigReader& json, CacheSpec sliding,
                    const std::function<bool(int32_t)>& slides,
                    ModelConfig& config);

// Refuses an attention limit, in `key`, that the family's model does not read
// and that a sequence can reach. transformers would attend to the whole prompt
// but drop what lies past the limit from its cache, so such a config has no
// single right answer.
void RefuseUnreadWindow(const ConfigReader& json, std::string_view key,
                        const ModelConfig& config);

// The defaults of the Qwen models that have no experts.
LlamaLikeDefaults QwenDefaults(const ConfigReader& json);

// The cache of a Qwen config's sliding layers, which is full with no window.
CacheSpec ReadQwenWindow(const ConfigReader& json);

// Gives ReadQwenWindow's window to the layers that the config says slide.
void ReadQwenWindows(const ConfigReader& json, ModelConfig& config);

// Adds Qwen3's query and key norms, and its optional biases.
void AddQwen3Attention(const ConfigReader& json, ModelConfig& config);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FAMILIES_FAMILIES_H_
