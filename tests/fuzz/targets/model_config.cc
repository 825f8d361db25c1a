// A config.json, on to a rank's weight table. An accepted model has finite
// numbers, and every slice of a weight lies inside its tensor.

#include "worker/model/model_config.h"

#include <cmath>

#include "tests/fuzz/harness.h"
#include "worker/model/checkpoint/weight_table.h"
#include "worker/model/families/rope.h"

namespace quire::worker {
namespace {

void CheckNumbers(const ModelConfig& config) {
  QUIRE_CHECK(config.kv_heads > 0 && config.q_heads % config.kv_heads == 0);
  QUIRE_CHECK(config.rotary_dim % 2 == 0 &&
              config.rotary_dim <= config.head_dim);
  for (const LayerConfig& layer : config.layers) {
    QUIRE_CHECK(std::isfinite(layer.attention_scale) &&
                layer.cache.is_window() == (layer.cache.window > 0));
    QUIRE_CHECK(config.ropes.empty() || layer.rope < std::ssize(config.ropes));
    QUIRE_CHECK(!layer.has_experts || config.experts.routing.top_k > 0);
  }
  for (const RopeConfig& rope : config.ropes) {
    QUIRE_CHECK(std::isfinite(rope.amplitude * rope.amplitude));
    for (const float frequency : RopeFrequencies(rope, config.rotary_dim)) {
      QUIRE_CHECK(std::isfinite(frequency * config.max_positions));
    }
  }
}

bool IsWithin(Range range, int64_t size) {
  return range.first >= 0 && range.count > 0 &&
         int64_t{range.first} + range.count <= size;
}

void CheckSlices(const std::vector<WeightSource>& sources) {
  for (const WeightSource& source : sources) {
    QUIRE_CHECK(!source.slices.empty());
    QUIRE_CHECK(source.batch == nullptr ||
                source.slices.size() % source.batch_count == 0);
    for (const TensorSlice& slice : source.slices) {
      const std::vector<int64_t>& shape = slice.shape;
      const int64_t rows = shape.size() == 3 ? shape[0] * shape[1] : shape[0];
      const int64_t columns = shape.size() == 1 ? 1 : shape.back();
      QUIRE_CHECK(IsWithin(slice.outputs, slice.transposed ? columns : rows));
      QUIRE_CHECK(IsWithin(slice.inputs, slice.transposed ? rows : columns));
    }
  }
}

// `choice` picks the rank, and how experts are stored.
void CheckARank(const ModelConfig& config, size_t choice) {
  const int32_t ranks = 1 + choice % 9;
  const auto shard = PlanShard(config, choice / 9 % ranks, ranks);
  if (!fuzz::Accepted(shard.status())) return;
  const size_t last = config.layers.size() - 1;
  TensorMap tensors;
  if (choice % 2 == 0) {
    tensors[fmt::format("model.layers.{}.mlp.experts.gate_up_proj", last)];
  }
  Weights weights;
  weights.layers.resize(config.layers.size());
  CheckSlices(ListOuterWeights(config, *shard, weights));
  CheckSlices(ListLayerWeights(config, *shard, last, tensors, weights));
}

}  // namespace
}  // namespace quire::worker

bool quire::fuzz::Exercise(std::string_view input) {
  const auto json = JsonReader::Parse(input, "config.json");
  if (!Accepted(json.status())) return false;
  const auto config = worker::ResolveModelConfig(*json);
  if (!Accepted(config.status())) return false;
  worker::CheckNumbers(*config);
  worker::CheckARank(*config, input.size());
  return true;
}
