#include <algorithm>
#include <string>
#include <vector>

#include "worker/model/families/families.h"

namespace quire::worker {
namespace {

bool IsFull(const std::string& type) {
  return type == "full_attention" || type == "attention";
}

}  // namespace

CacheSpec ReadWindow(const ConfigReader& json) {
  if (json.IsNull("sliding_window")) return CacheSpec::Full();
  return CacheSpec::Window(json.Size("sliding_window", kMaxPositions, 4096));
}

void ReadLayerTypes(const ConfigReader& json, CacheSpec sliding,
                    const std::function<bool(int32_t)>& slides,
                    ModelConfig& config) {
  const std::vector<std::string> types = json.Texts("layer_types");
  if (json.Has("layer_types") && types.size() != config.layers.size()) {
    json.Refuse("layer_types", "must have num_hidden_layers entries");
    return;
  }
  for (int32_t i = 0; i < std::ssize(config.layers); ++i) {
    if (types.empty() ? slides(i) : types[i] == "sliding_attention") {
      config.layers[i].cache = sliding;
    } else if (!types.empty() && !IsFull(types[i])) {
      json.RefuseValue("layer_types", types[i],
                       "full_attention, sliding_attention");
    }
  }
}

void RefuseUnreadWindow(const ConfigReader& json, std::string_view key,
                        const ModelConfig& config) {
  const double window = json.Number(key, 0);
  if (window <= 0 || window >= config.max_positions) return;
  const std::vector<std::string> types = json.Texts("layer_types");
  if (!types.empty() && std::ranges::all_of(types, IsFull)) return;
  json.Refuse(key,
              "is not supported for this model_type: remove it to attend to "
              "the whole context");
}

}  // namespace quire::worker
