// Writes small random checkpoints, independently of the code that reads them.

#ifndef QUIRE_TESTS_WORKER_TINY_MODEL_H_
#define QUIRE_TESTS_WORKER_TINY_MODEL_H_

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "common/hub/model_files.h"
#include "kernels/backend.h"
#include "tests/support/temp_folder.h"
#include "worker/model/forward/decoder.h"

namespace quire::worker {

// The fields of a JSON object, each as JSON text.
using JsonFields = std::map<std::string, std::string>;

inline std::string ToJson(const JsonFields& fields) {
  std::string members;
  for (const auto& [key, value] : fields) {
    members +=
        fmt::format("{}\"{}\":{}", members.empty() ? "" : ",", key, value);
  }
  return "{" + members + "}";
}

inline absl::StatusOr<ModelConfig> Resolve(const JsonFields& fields) {
  QUIRE_ASSIGN_OR_RETURN(const JsonReader json,
                         JsonReader::Parse(ToJson(fields), "config.json"));
  return ResolveModelConfig(json);
}

inline std::string SafetensorsBytes(const std::string& header,
                                    const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) +
         header + data;
}

struct TinyTensor {
  std::vector<int> shape;
  std::vector<float> values;
  std::string type = "F32";  // Or F16, BF16, or I32 with the bits of F32.
};

inline std::string SafetensorsBytes(
    const std::map<std::string, TinyTensor>& tensors) {
  using kernels::DType;
  JsonFields header = {{"__metadata__", R"({"format":"pt"})"}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const DType dtype = tensor.type == "BF16"  ? DType::kBf16
                        : tensor.type == "F16" ? DType::kF16
                                               : DType::kF32;
    const size_t begin = data.size();
    data.resize(begin + tensor.values.size() * SizeOf(dtype));
    for (int i = 0; i < std::ssize(tensor.values); ++i) {
      kernels::StoreElement(tensor.values[i], &data[begin], dtype, i);
    }
    std::string shape;
    for (const int size : tensor.shape) {
      shape += (shape.empty() ? "" : ",") + std::to_string(size);
    }
    header[name] =
        fmt::format(R"({{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                    tensor.type, shape, begin, data.size());
  }
  return SafetensorsBytes(ToJson(header), data);
}

// Two layers. Change `config` and `tensors` at will, then Write().
class TinyModel {
 public:
  static constexpr int kLayers = 2;
  static constexpr int kHeadDim = 8;  // The default, and GPT-2's.
  static constexpr int kHidden = 24;
  static constexpr int kMlp = 100;
  static constexpr int kMaxPositions = 128;

  // `type` is llama, qwen2, qwen3, gemma3_text or gpt2 (whose heads are fixed).
  // Each has every bias that its family allows.
  explicit TinyModel(const std::string& type, int q_heads = 4, int kv_heads = 2,
                     int vocab = 101, int head_dim = kHeadDim, int mlp = kMlp) {
    config = {{"model_type", '"' + type + '"'},
              {"vocab_size", std::to_string(vocab)},
              {"hidden_size", std::to_string(kHidden)},
              {"num_hidden_layers", std::to_string(kLayers)},
              {"max_position_embeddings", std::to_string(kMaxPositions)}};
    if (type == "gpt2") {
      AddGpt2(vocab);
    } else {
      AddLlamaLike(type, q_heads, kv_heads, vocab, head_dim, mlp);
    }
  }

  void Add(const std::string& name, const std::vector<int>& shape,
           float mean = 0) {
    TinyTensor& tensor = tensors[name] = {.shape = shape};
    tensor.values.resize(shape[0] * (shape.size() > 1 ? shape[1] : 1));
    std::uniform_real_distribution<float> draw(mean - 0.4F, mean + 0.4F);
    for (float& value : tensor.values) value = draw(random_);
  }

  void Write(const TempFolder& folder) const {
    folder.Write("config.json", ToJson(config));
    folder.Write("model.safetensors", SafetensorsBytes(tensors));
  }

  JsonFields config;
  std::map<std::string, TinyTensor> tensors;

 private:
  void AddLinear(const std::string& name, int outputs, int inputs, bool bias) {
    Add(name + ".weight", {outputs, inputs});
    if (bias) Add(name + ".bias", {outputs});
  }

  void AddLlamaLike(const std::string& type, int q_heads, int kv_heads,
                    int vocab, int head_dim, int mlp) {
    config.insert({{"intermediate_size", std::to_string(mlp)},
                   {"num_attention_heads", std::to_string(q_heads)},
                   {"num_key_value_heads", std::to_string(kv_heads)},
                   {"head_dim", std::to_string(head_dim)},
                   {"attention_bias", "true"},
                   {"mlp_bias", "true"}});
    Add("model.embed_tokens.weight", {vocab, kHidden});
    Add("model.norm.weight", {kHidden}, 1);
    Add("lm_head.weight", {vocab, kHidden});
    for (int i = 0; i < kLayers; ++i) {
      const std::string layer = fmt::format("model.layers.{}.", i);
      const std::string attention = layer + "self_attn.";
      Add(layer + "input_layernorm.weight", {kHidden}, 1);
      Add(layer + "post_attention_layernorm.weight", {kHidden}, 1);
      AddLinear(attention + "q_proj", q_heads * head_dim, kHidden, true);
      AddLinear(attention + "k_proj", kv_heads * head_dim, kHidden, true);
      AddLinear(attention + "v_proj", kv_heads * head_dim, kHidden, true);
      AddLinear(attention + "o_proj", kHidden, q_heads * head_dim,
                type != "qwen2");
      AddLinear(layer + "mlp.gate_proj", mlp, kHidden, type == "llama");
      AddLinear(layer + "mlp.up_proj", mlp, kHidden, type == "llama");
      AddLinear(layer + "mlp.down_proj", kHidden, mlp, type == "llama");
      if (type == "gemma3_text") {
        Add(layer + "pre_feedforward_layernorm.weight", {kHidden});
        Add(layer + "post_feedforward_layernorm.weight", {kHidden});
      } else if (type != "qwen3") {
        continue;
      }
      Add(attention + "q_norm.weight", {head_dim}, 1);
      Add(attention + "k_norm.weight", {head_dim}, 1);
    }
  }

  void AddGpt2(int vocab) {
    const auto add = [this](const std::string& name, std::vector<int> shape) {
      Add("transformer." + name + ".weight", shape, shape.size() == 1 ? 1 : 0);
      Add("transformer." + name + ".bias", {shape.back()});
    };
    config["n_head"] = std::to_string(kHidden / kHeadDim);
    Add("transformer.wte.weight", {vocab, kHidden});
    Add("transformer.wpe.weight", {kMaxPositions, kHidden});
    add("ln_f", {kHidden});
    for (int i = 0; i < kLayers; ++i) {
      const std::string layer = fmt::format("h.{}.", i);
      add(layer + "ln_1", {kHidden});
      add(layer + "ln_2", {kHidden});
      add(layer + "attn.c_attn", {kHidden, 3 * kHidden});
      add(layer + "attn.c_proj", {kHidden, kHidden});
      add(layer + "mlp.c_fc", {kHidden, 4 * kHidden});
      add(layer + "mlp.c_proj", {4 * kHidden, kHidden});
    }
  }

  std::minstd_rand random_{7};  // NOLINT(bugprone-random-generator-seed)
};

inline absl::StatusOr<Model> LoadModel(const TempFolder& folder,
                                       kernels::Backend& backend, int rank = 0,
                                       int num_ranks = 1,
                                       int64_t available_bytes = 1 << 30) {
  QUIRE_ASSIGN_OR_RETURN(const auto files, ModelFiles::Open(folder.path()));
  QUIRE_ASSIGN_OR_RETURN(const auto json,
                         JsonReader::Load(folder.path() / "config.json"));
  Model model;
  QUIRE_ASSIGN_OR_RETURN(model.config, ResolveModelConfig(json));
  QUIRE_ASSIGN_OR_RETURN(model.shard, PlanShard(model.config, rank, num_ranks));
  QUIRE_ASSIGN_OR_RETURN(const auto checkpoint, Checkpoint::Open(*files));
  QUIRE_ASSIGN_OR_RETURN(
      model.weights,
      LoadWeights(model.config, model.shard, checkpoint, available_bytes,
                  backend, backend.activation_dtype()));
  return model;
}

}  // namespace quire::worker

#endif  // QUIRE_TESTS_WORKER_TINY_MODEL_H_
