#include "worker/model/families/experts_config.h"

#include <algorithm>

namespace quire::worker {
namespace {

// The gate and up rows of all experts together must be countable in 31 bits.
constexpr int32_t kMaxExpertWidth = 1 << 19;

}  // namespace

ExpertsConfig ReadExperts(const ConfigReader& json,
                          const ExpertFields& fields) {
  ExpertsConfig experts;
  kernels::RoutingRule& rule = experts.routing;
  rule.experts =
      json.Size(fields.count_key, kernels::kMaxExperts, fields.count);
  rule.top_k =
      json.Size("num_experts_per_tok",
                std::min(rule.experts, kernels::kMaxChoices), fields.top_k);
  experts.width = json.Size(fields.width_key, kMaxExpertWidth, fields.width);
  return experts;
}

void ReadSharedExperts(const ConfigReader& json, ExpertsConfig& experts) {
  kernels::RoutingRule& rule = experts.routing;
  const int32_t max = std::min(kernels::kMaxExperts - rule.experts,
                               kernels::kMaxChoices - rule.top_k);
  rule.shared = json.Count("n_shared_experts", max,
                           json.IsNull("n_shared_experts") ? 0 : 2);
}

void ReadExpertGroups(const ConfigReader& json, ExpertsConfig& experts) {
  const std::string method = json.Text("topk_method", "greedy");
  if (method == "greedy") return;
  if (method != "group_limited_greedy") {
    json.RefuseValue("topk_method", method, "greedy, group_limited_greedy");
    return;
  }
  kernels::RoutingRule& rule = experts.routing;
  rule.groups = json.Size("n_group", kernels::kMaxExpertGroups);
  rule.top_groups = json.Size("topk_group", rule.groups);
  if (rule.experts % rule.groups != 0) {
    json.Refuse("n_group", "must divide the number of routed experts");
  } else if (rule.experts / rule.groups * rule.top_groups < rule.top_k) {
    json.Refuse("topk_group", "leaves fewer experts than num_experts_per_tok");
  }
}

}  // namespace quire::worker
