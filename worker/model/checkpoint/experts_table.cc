#include "worker/model/checkpoint/experts_table.h"

#include <utility>

#include "fmt/core.h"

namespace quire::worker {
namespace {

constexpr char kRouter[] = ".gate.weight";
// transformers 5 has these names in every family.
constexpr char kFusedBlock[] = "mlp";
constexpr char kFusedGateUp[] = ".experts.gate_up_proj";
constexpr char kFusedDown[] = ".experts.down_proj";

// Collects a rank's columns of each expert, in the experts' order.
class ExpertSlices {
 public:
  ExpertSlices(const ModelConfig& config, const Shard& shard)
      : experts_(config.experts),
        hidden_(config.hidden_size),
        width_(config.experts.width),
        share_(shard.expert_columns) {}

  // Adds the MLP at `module`, which is `count` experts wide.
  void AddMlp(const std::string& module, int32_t count) {
    const ExpertNames& names = experts_.names;
    const int32_t columns = count * width_;
    const auto weight = [&](const std::string& projection) {
      return fmt::format("{}.{}.weight", module, projection);
    };
    for (int32_t first = 0; first < columns; first += width_) {
      AddGateOrUp(weight(names.gate), {columns, hidden_}, first);
      AddGateOrUp(weight(names.up), {columns, hidden_}, first);
      down.push_back({.name = weight(names.down),
                      .shape = {hidden_, columns},
                      .outputs = {0, hidden_},
                      .inputs = ShareFrom(first)});
    }
  }

  void AddFused(const std::string& block) {
    const int32_t count = experts_.routing.experts;
    for (int32_t half = 0; half < 2 * count; ++half) {
      AddGateOrUp(block + kFusedGateUp, {count, 2 * width_, hidden_},
                  half * width_);
    }
    for (int32_t expert = 0; expert < count; ++expert) {
      down.push_back({.name = block + kFusedDown,
                      .shape = {count, hidden_, width_},
                      .outputs = {expert * hidden_, hidden_},
                      .inputs = share_});
    }
  }

  std::vector<TensorSlice> gate_up;
  std::vector<TensorSlice> down;

 private:
  Range ShareFrom(int32_t first) const {
    return {first + share_.first, share_.count};
  }

  void AddGateOrUp(std::string name, std::vector<int64_t> shape,
                   int32_t first_row) {
    gate_up.push_back({.name = std::move(name),
                       .shape = std::move(shape),
                       .outputs = ShareFrom(first_row),
                       .inputs = {0, hidden_}});
  }

  const ExpertsConfig& experts_;
  const int32_t hidden_;
  const int32_t width_;
  const Range share_;
};

}  // namespace

std::vector<WeightSource> ListExpertWeights(const ModelConfig& config,
                                            const Shard& shard,
                                            const std::string& scope,
                                            const TensorMap& tensors,
                                            ExpertWeights& weights) {
  const kernels::RoutingRule& rule = config.experts.routing;
  const std::string newer = scope + kFusedBlock;
  const std::string block = tensors.contains(newer + kFusedGateUp) ||
                                    tensors.contains(newer + kRouter)
                                ? newer
                                : scope + config.experts.names.block;
  ExpertSlices slices(config, shard);
  if (tensors.contains(block + kFusedGateUp)) {
    slices.AddFused(block);
  } else {
    for (int32_t expert = 0; expert < rule.experts; ++expert) {
      slices.AddMlp(fmt::format("{}.experts.{}", block, expert), 1);
    }
  }
  slices.AddMlp(block + ".shared_experts", rule.shared);

  // Quantising the router would save little, and change some tokens' experts.
  const TensorSlice router = {.name = block + kRouter,
                              .shape = {rule.experts, config.hidden_size},
                              .outputs = {0, rule.experts},
                              .inputs = {0, config.hidden_size},
                              .keep_width = true};
  return {{.slices = {router}, .matrix = &weights.router},
          {.slices = std::move(slices.gate_up),
           .batch = &weights.gate_up,
           .batch_count = rule.all_experts()},
          {.slices = std::move(slices.down),
           .batch = &weights.down,
           .batch_count = rule.all_experts()}};
}

}  // namespace quire::worker
