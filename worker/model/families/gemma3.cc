#include "worker/model/families/families.h"
#include "worker/model/families/rope.h"

namespace quire::worker {

ModelConfig DescribeGemma3Text(const ConfigReader& json) {
  json.RefuseIfPresent("attn_logit_softcapping");
  json.RefuseIfPresent("final_logit_softcapping");
  ModelConfig config =
      DescribeGemmaLike(json, /*max_positions=*/131072, /*vocab_size=*/262208,
                        json.Size("sliding_window_pattern", kMaxLayers, 6));
  const RopePair ropes = ReadRopePair(json, config);
  config.ropes = {ropes.full, ropes.sliding};
  config.max_positions = ContextWith(ropes.full, config.max_positions);
  for (LayerConfig& layer : config.layers) {
    if (layer.cache.is_window()) layer.rope = 1;
  }
  config.qk_norm = true;
  return config;
}

// The text half of a multimodal checkpoint.
ModelConfig DescribeGemma3(const ConfigReader& json) {
  const ConfigReader text = json.Object("text_config");
  const std::string type = text.Text("model_type", "gemma3_text");
  if (type != "gemma3_text")
    text.RefuseValue("model_type", type, "gemma3_text");
  ModelConfig config = DescribeGemma3Text(text);
  config.tied_embeddings = json.Flag("tie_word_embeddings", true);

  WeightNames& names = config.names;
  names.prefix = "language_model.model.";
  names.other_prefixes = {"model.language_model.", "language_model.",
                          "model.language_model.model.",
                          "language_model.model.model."};
  names.head = "language_model.lm_head";
  names.other_heads = {"lm_head", "model.lm_head"};
  return config;
}

}  // namespace quire::worker
