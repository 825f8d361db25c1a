#include "worker/model/model_config.h"

#include <algorithm>
#include <string_view>

#include "common/status.h"
#include "worker/model/families/families.h"
#include "worker/model/families/rope.h"

namespace quire::worker {
namespace {

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  ModelConfig (*describe)(const ConfigReader&);
};

constexpr Family kFamilies[] = {
    {"deepseek_v2", "DeepseekV2ForCausalLM", DescribeDeepseekV2},
    {"gemma2", "Gemma2ForCausalLM", DescribeGemma2},
    {"gemma3", "Gemma3ForConditionalGeneration", DescribeGemma3},
    {"gemma3_text", "Gemma3ForCausalLM", DescribeGemma3Text},
    {"gpt2", "GPT2LMHeadModel", DescribeGpt2},
    {"llama", "LlamaForCausalLM", DescribeLlama},
    // transformers saves a Mistral that has layer_types under this name.
    {"ministral", "MinistralForCausalLM", DescribeMistral},
    {"mistral", "MistralForCausalLM", DescribeMistral},
    {"mixtral", "MixtralForCausalLM", DescribeMixtral},
    {"phi3", "Phi3ForCausalLM", DescribePhi3},
    {"qwen2", "Qwen2ForCausalLM", DescribeQwen2},
    {"qwen3", "Qwen3ForCausalLM", DescribeQwen3},
    {"qwen3_moe", "Qwen3MoeForCausalLM", DescribeQwen3Moe},
};

constexpr char kSupportedWeights[] = "unquantised bf16, f16 or f32 weights";

std::string ListFamilies() {
  std::string list;
  for (const Family& family : kFamilies) {
    list += fmt::format("{}{} as {}", list.empty() ? "" : ", ",
                        family.model_type, family.architecture);
  }
  return list;
}

// Training with FSDP saves the name of a subclass, which starts with "FSDP".
bool HasClassOf(const Family& family, const std::vector<std::string>& classes) {
  return std::ranges::any_of(classes, [&](std::string_view name) {
    if (name.starts_with("FSDP")) name.remove_prefix(4);
    return name == family.architecture;
  });
}

// A classifier or the like shares its model_type with the language model, but
// was not trained to generate text.
bool IsForOtherTask(const std::string& architecture) {
  for (const char* task : {"Classification", "QuestionAnswering",
                           "MultipleChoice", "MaskedLM", "Reward"}) {
    if (architecture.find(task) != std::string::npos) return true;
  }
  return false;
}

// model_type decides, as in transformers: `architectures` only records the
// class that saved the model, which may be any wrapper or subclass. But a class
// for another task, or with code of its own, is not the family's model.
absl::StatusOr<const Family*> FindFamily(const JsonReader& json) {
  absl::Status status;
  const ConfigReader reader(json, &status);
  const std::string type = reader.Text("model_type", "");
  const std::vector<std::string> classes = reader.Texts("architectures");
  QUIRE_RETURN_IF_ERROR(status);
  if (type.empty() && classes.empty()) {
    return json.Error("has neither model_type nor architectures");
  }
  const JsonReader code = json["auto_map"];
  const bool own_code =
      code.Contains("AutoModelForCausalLM") || code.Contains("AutoModel");
  const bool other_model =
      !classes.empty() &&
      (own_code || std::ranges::any_of(classes, IsForOtherTask));
  for (const Family& family : kFamilies) {
    if (!type.empty() && type != family.model_type) continue;
    if (HasClassOf(family, classes) || (!type.empty() && !other_model))
      return &family;
  }
  return json.Error(fmt::format(
      "has model_type \"{:.80}\"{}{}, which is not supported (supported: {})",
      type,
      classes.empty() ? ""
                      : fmt::format(" and architecture {:.80}", classes[0]),
      own_code ? " with code of its own in auto_map" : "", ListFamilies()));
}

// The only quantisation that a checkpoint may declare is an FP8 KV cache.
void CheckQuantization(const ConfigReader& reader) {
  const ConfigReader quantization = reader.Object("quantization_config");
  const std::string method = quantization.Text("quant_method", "unnamed");
  if (method != "compressed-tensors" || !quantization.Has("kv_cache_scheme") ||
      quantization.Object("config_groups").HasFields() ||
      quantization.Object("transform_config").HasFields()) {
    reader.RefuseValue("quantization_config", method, kSupportedWeights);
    return;
  }
  const ConfigReader scheme = quantization.Object("kv_cache_scheme");
  if (scheme.Text("type", "int") != "float" ||
      scheme.Integer("num_bits", 8) != 8) {
    quantization.Refuse("kv_cache_scheme", "must be of 8-bit floats");
  }
}

// MLX and early compressed-tensors declare quantisation in other fields. The
// latter also describes pruned weights, which are fine if stored densely.
void CheckOtherCompression(const JsonReader& json, const ConfigReader& reader) {
  const std::string problem =
      fmt::format("is not supported (supported: {})", kSupportedWeights);
  if (!json["quantization"]["bits"].missing()) {
    reader.Refuse("quantization", problem);
  }
  const ConfigReader compression = reader.Object("compression_config");
  if (compression.Object("config_groups").HasFields() ||
      compression.Object("transform_config").HasFields() ||
      compression.Object("sparsity_config").Text("format", "dense") !=
          "dense") {
    reader.Refuse("compression_config", problem);
  }
}

// Checks the fields that transformers reads for every family, outside the
// family's own code.
void CheckSharedFields(const JsonReader& json, const ModelConfig& config,
                       absl::Status& status) {
  const ConfigReader reader(json, &status);
  if (reader.Has("quantization_config")) CheckQuantization(reader);
  CheckOtherCompression(json, reader);
  // transformers takes null for false here.
  if (reader.IsNull("is_causal") || !reader.Flag("is_causal", true)) {
    reader.Refuse("is_causal",
                  "must be true: bidirectional attention is not supported");
  }
  if (reader.Object("per_layer_config").HasFields()) {
    reader.RefuseIfPresent("per_layer_config");
  }
  reader.RefuseIfPresent("kv_sharing_modes");
  // This field makes transformers read the whole config from another file.
  if (!reader.Texts("configuration_files").empty()) {
    reader.RefuseIfPresent("configuration_files");
  }
  RefuseUnreadWindow(reader, "attention_chunk_size", config);
}

}  // namespace

absl::StatusOr<ModelConfig> ResolveModelConfig(const JsonReader& json) {
  QUIRE_ASSIGN_OR_RETURN(const Family* family, FindFamily(json));
  absl::Status status;
  ModelConfig config = family->describe(ConfigReader(json, &status));
  CheckSharedFields(json, config, status);
  CheckSharedFields(json["text_config"], config, status);
  QUIRE_RETURN_IF_ERROR(status);
  for (const RopeConfig& rope : config.ropes) {
    if (!StaysFinite(rope, config.rotary_dim)) {
      return json.Error(
          "has a rope_theta, or a factor of RoPE scaling, so extreme that "
          "rotations would overflow");
    }
  }
  return config;
}

}  // namespace quire::worker
