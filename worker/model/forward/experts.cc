#include "worker/model/forward/experts.h"

#include "common/status.h"

namespace quire::worker {

using kernels::ExpertChoice;
using kernels::MatrixView;
using kernels::RoutingRule;

kernels::ExpertLimits ExpertLimitsOf(const ModelConfig& config,
                                     const Shard& shard) {
  const RoutingRule& rule = config.experts.routing;
  if (rule.experts == 0) return {};
  return {.count = rule.all_experts(),
          .choices_per_token = rule.choices(),
          .hidden = config.hidden_size,
          .width = shard.expert_columns.count};
}

absl::Status ExpertBlock::Allocate(int32_t max_tokens) {
  const RoutingRule& rule = config_.experts.routing;
  const int64_t tokens = max_tokens;
  QUIRE_ASSIGN_OR_RETURN(
      logits_, backend_.Allocate(tokens * rule.experts * sizeof(float)));
  QUIRE_ASSIGN_OR_RETURN(choices_, backend_.Allocate(tokens * rule.choices() *
                                                     sizeof(ExpertChoice)));
  return absl::OkStatus();
}

void ExpertBlock::Run(const ExpertWeights& weights, const MatrixView& in,
                      const int64_t* cache_slots, const MatrixView& out) {
  const RoutingRule& rule = config_.experts.routing;
  const MatrixView logits = {logits_.get(), kernels::DType::kF32, in.rows,
                             rule.experts, rule.experts};
  auto* const choices = kernels::DataOf<ExpertChoice>(choices_);
  backend_.Matmul({.in = in, .weights = &weights.router, .out = logits});
  backend_.Route({logits, rule, cache_slots, choices});
  backend_.Experts({.in = in,
                    .choices = choices,
                    .choices_per_token = rule.choices(),
                    .gate_up = &weights.gate_up,
                    .down = &weights.down,
                    .activation = config_.activation,
                    .out = out});
}

}  // namespace quire::worker
