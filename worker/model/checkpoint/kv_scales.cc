#include "worker/model/checkpoint/kv_scales.h"

#include <string_view>
#include <vector>

#include "common/status.h"
#include "fmt/format.h"

namespace quire::worker {
namespace {

struct Spelling {
  std::string_view name;  // Within the attention module.
  bool keys = false;
  bool values = false;
};

// The names under which tools store KV scales. A later entry overrides an
// earlier one.
constexpr Spelling kSpellings[] = {
    {"kv_scale", true, true},
    {"attn.kv_scale", true, true},
    {"k_scale", true, false},
    {"attn.k_scale", true, false},
    {"k_proj.k_scale", true, false},
    {"v_scale", false, true},
    {"attn.v_scale", false, true},
    {"v_proj.v_scale", false, true},
    // Ignored: only kernels with FP8 queries and probabilities use these.
    {"q_scale"},
    {"prob_scale"}};

// These bounds admit any real calibration, and keep products far from overflow.
constexpr float kMinScale = 1e-12F;
constexpr float kMaxScale = 1e12F;

struct StoredScale {
  size_t layer = 0;
  std::string tensor;
  Spelling spelling;
};

std::vector<StoredScale> FindScales(const ModelConfig& config,
                                    const TensorMap& tensors) {
  const WeightNames& names = config.names;
  const std::string module =
      names.attention_out.substr(0, names.attention_out.rfind('.'));
  std::vector<std::string> prefixes = names.other_prefixes;
  prefixes.push_back(names.prefix);
  std::vector<StoredScale> found;
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    for (const Spelling& spelling : kSpellings) {
      for (const std::string& prefix : prefixes) {
        const std::string name =
            fmt::format("{}{}.{}.{}.{}", prefix, names.layers, layer, module,
                        spelling.name);
        if (tensors.contains(name)) found.push_back({layer, name, spelling});
      }
    }
  }
  return found;
}

absl::StatusOr<float> ReadScale(const std::string& name, const Tensor& tensor) {
  if (!tensor.dtype || std::ssize(tensor.bytes) != SizeOf(*tensor.dtype)) {
    return InvalidArgument(
        "the KV scale {} is {} of shape [{}], but must be one number, of BF16, "
        "F16 or F32",
        name, tensor.type_name, fmt::join(tensor.shape, ", "));
  }
  const float scale =
      kernels::LoadElement(tensor.bytes.data(), *tensor.dtype, 0);
  if (scale >= kMinScale && scale <= kMaxScale) return scale;
  return InvalidArgument("the KV scale {} is {}, but must be from {} to {:g}",
                         name, scale, kMinScale, kMaxScale);
}

}  // namespace

std::set<std::string> KvScaleTensors(const ModelConfig& config,
                                     const TensorMap& tensors) {
  std::set<std::string> names;
  for (const StoredScale& stored : FindScales(config, tensors)) {
    names.insert(stored.tensor);
  }
  return names;
}

absl::StatusOr<int> LoadKvScales(const ModelConfig& config,
                                 const TensorMap& tensors, Weights& weights) {
  std::set<size_t> layers;
  for (const auto& [layer, name, spelling] : FindScales(config, tensors)) {
    if (!spelling.keys && !spelling.values) continue;
    QUIRE_ASSIGN_OR_RETURN(const float scale,
                           ReadScale(name, tensors.at(name)));
    if (spelling.keys) weights.layers[layer].k_scale = scale;
    if (spelling.values) weights.layers[layer].v_scale = scale;
    layers.insert(layer);
  }
  return static_cast<int>(layers.size());
}

}  // namespace quire::worker
