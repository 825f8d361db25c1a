#include <algorithm>
#include <iterator>
#include <random>
#include <set>
#include <vector>

#include "tests/gpu_check/bench/operands.h"
#include "tests/gpu_check/bench/operations.h"

namespace quire::gpu_check {
namespace {

// Uniform, for `tokens` tokens.
std::vector<kernels::ExpertChoice> DrawChoices(
    const kernels::ExpertLimits& sizes, int tokens, std::minstd_rand& engine) {
  std::vector<kernels::ExpertChoice> all(sizes.count);
  for (int i = 0; i < sizes.count; ++i) all[i] = {i, 1};
  std::vector<kernels::ExpertChoice> choices;
  for (int token = 0; token < tokens; ++token) {
    std::sample(all.begin(), all.end(), std::back_inserter(choices),
                sizes.choices_per_token, engine);
  }
  return choices;
}

}  // namespace

// The layers share their weights, but each has choices of its own.
absl::StatusOr<std::string> TimeExperts(kernels::Backend& backend,
                                        const Timing& timing,
                                        const Command& command) {
  const int num_layers = command[0];
  const int tokens = command[1];
  const kernels::ExpertLimits sizes = {command[2], command[3], command[4],
                                       command[5]};
  const auto [count, top_k, hidden, width] = sizes;
  if (count > kernels::kMaxExperts || top_k > count || hidden % 8 != 0) {
    return InvalidArgument("TOP_K <= EXPERTS <= {}, and 8 must divide HIDDEN",
                           kernels::kMaxExperts);
  }
  QUIRE_RETURN_IF_ERROR(
      backend.Reserve({.tokens = tokens, .vocab_size = 1, .experts = sizes}));
  Operands operands(backend);
  const auto pack = [&](int rows, int cols) {
    const std::vector parts(sizes.count, operands.RandomWeights(rows, cols));
    return backend.PackBatch(parts, sizes.count);
  };
  QUIRE_ASSIGN_OR_RETURN(const kernels::PackedBatch gate_up,
                         pack(2 * width, hidden));
  QUIRE_ASSIGN_OR_RETURN(const kernels::PackedBatch down, pack(hidden, width));
  kernels::ExpertsParams layer = {
      .choices_per_token = top_k, .gate_up = &gate_up, .down = &down};
  QUIRE_ASSIGN_OR_RETURN(layer.in, operands.RandomMatrix(tokens, hidden));
  QUIRE_ASSIGN_OR_RETURN(layer.out,
                         operands.Matrix(tokens, hidden, kernels::DType::kF32));

  std::vector<kernels::ExpertsParams> layers(num_layers, layer);
  std::minstd_rand engine;
  double active = 0;
  for (kernels::ExpertsParams& each : layers) {
    const auto choices = DrawChoices(sizes, tokens, engine);
    QUIRE_ASSIGN_OR_RETURN(each.choices, operands.Put(choices));
    std::set<int> used;
    for (const kernels::ExpertChoice& choice : choices)
      used.insert(choice.expert);
    active += used.size();
  }
  QUIRE_ASSIGN_OR_RETURN(const double seconds,
                         TimeAsGraph(backend, timing, num_layers, [&](int i) {
                           backend.Experts(layers[i]);
                         }));
  return fmt::format(R"({{"seconds": {}, "active_experts": {}}})", seconds,
                     active / num_layers);
}

}  // namespace quire::gpu_check
