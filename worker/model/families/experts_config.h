// A mixture of experts, as config.json describes it.

#ifndef QUIRE_WORKER_MODEL_FAMILIES_EXPERTS_CONFIG_H_
#define QUIRE_WORKER_MODEL_FAMILIES_EXPERTS_CONFIG_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/expert_params.h"
#include "worker/model/families/config_reader.h"

namespace quire::worker {

// Within a layer, the router is "`block`.gate", an expert's projections follow
// "`block`.experts.N.", and the shared experts' "`block`.shared_experts.".
struct ExpertNames {
  std::string block = "mlp";
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
};

// Every expert is a gated MLP with no biases. A shared MLP that is n times as
// wide is n shared experts, since an MLP is the sum of its columns' results.
struct ExpertsConfig {
  kernels::RoutingRule routing;  // Has 0 experts in a dense model.
  int32_t width = 0;             // The MLP size of one expert.
  ExpertNames names;
};

// A family's keys for the number of routed experts and for their width, with
// the defaults of both and of num_experts_per_tok.
struct ExpertFields {
  std::string_view count_key;
  int32_t count = 0;
  std::string_view width_key;
  int32_t width = 0;
  std::optional<int32_t> top_k;  // Empty if the field is required.
};

ExpertsConfig ReadExperts(const ConfigReader& json, const ExpertFields& fields);

// Reads n_shared_experts.
void ReadSharedExperts(const ConfigReader& json, ExpertsConfig& experts);

// Reads topk_method and, if that limits the groups, n_group and topk_group.
void ReadExpertGroups(const ConfigReader& json, ExpertsConfig& experts);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FAMILIES_EXPERTS_CONFIG_H_
