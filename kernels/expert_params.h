// Arguments of the two operations of a mixture of experts: choosing each
// token's experts, and running them.

#ifndef QUIRE_KERNELS_EXPERT_PARAMS_H_
#define QUIRE_KERNELS_EXPERT_PARAMS_H_

#include <cstdint>

#include "kernels/layer_params.h"
#include "kernels/views.h"

namespace quire::kernels {

// kMaxExperts and kMaxChoices include shared experts.
inline constexpr int32_t kMaxExperts = 1024;
inline constexpr int32_t kMaxChoices = 32;
inline constexpr int32_t kMaxExpertGroups = 32;

// A token is routed to the `top_k` experts with the largest logits. The lower
// index wins a tie, and NaN ranks as -inf. An expert's weight is `scale` times
// its softmax probability, over all experts or over the chosen ones.
struct RoutingRule {
  int32_t experts = 0;  // Routed experts, which each have a logit.
  int32_t top_k = 0;
  // Shared experts are numbered from `experts`. Every token uses all of them,
  // with weight 1.
  int32_t shared = 0;
  // Group-limited routing: the experts form equal consecutive groups, ranked by
  // their best logit. Only the best `top_groups`, which must hold at least
  // `top_k` experts, are chosen from.
  int32_t groups = 1;
  int32_t top_groups = 1;
  bool renormalize = false;  // Softmax over the chosen experts only.
  float scale = 1;

  constexpr int32_t all_experts() const { return experts + shared; }
  constexpr int32_t choices() const { return top_k + shared; }
};

inline constexpr int32_t kNoExpert = -1;

struct alignas(8) ExpertChoice {
  int32_t expert = kNoExpert;
  float weight = 0;
};

// Writes each token's routed experts, best first, and then the shared ones. A
// token's experts are distinct whatever its logits hold. One NaN among its
// logits makes all its routed weights NaN.
struct RouteParams {
  MatrixView logits;  // [tokens, rule.experts], f32
  RoutingRule rule;
  // [tokens]; may be null. A token whose slot is negative is padding, and all
  // its choices are kNoExpert.
  const int64_t* cache_slots = nullptr;
  ExpertChoice* choices = nullptr;  // [tokens, rule.choices()]
};

// out[i] = the sum over token i's choices of weight * down(f(gate(in[i])) *
// up(in[i])). The matrices of an expert that no token chose are not read. An
// expert's result may be rounded to the activation type before it is weighted.
struct ExpertsParams {
  MatrixView in;  // [tokens, hidden], activation
  // [tokens, choices_per_token]. A token's experts are distinct, or kNoExpert.
  const ExpertChoice* choices = nullptr;
  int32_t choices_per_token = 0;
  // Each batch holds one matrix per expert.
  const PackedBatch* gate_up = nullptr;  // [2 * width, hidden], gate first
  const PackedBatch* down = nullptr;     // [hidden, width]
  ActivationKind activation = ActivationKind::kSilu;
  MatrixView out;  // [tokens, hidden], f32
};

// The largest sizes of any ExpertsParams. All are 0 if the model has none.
struct ExpertLimits {
  int32_t count = 0;
  int32_t choices_per_token = 0;
  int32_t hidden = 0;
  int32_t width = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_EXPERT_PARAMS_H_
