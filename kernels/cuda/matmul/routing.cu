// One warp routes one token. Lane i ends up with the token's i-th choice.

#include <climits>
#include <cmath>
#include <numbers>

#include "kernels/cuda/divisor.h"
#include "kernels/cuda/matmul/experts.h"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {
namespace {

static_assert(kMaxChoices <= kWarpSize && kMaxExpertGroups <= kWarpSize);

constexpr int kWarps = 4;

struct RouteArguments {
  RouteParams params;
  Divisor group_size;
};

// An expert or a group. A default candidate ranks after any real one.
struct Candidate {
  __device__ bool Precedes(const Candidate& other) const {
    return score > other.score || (score == other.score && index < other.index);
  }

  float score = -INFINITY;  // Never NaN.
  int index = INT_MAX;
};

__device__ int Lane() { return threadIdx.x % kWarpSize; }

// Returns a mask with a bit for each of the `top_groups` best groups.
__device__ unsigned OpenGroups(const RoutingRule& rule, int group_size,
                               const float* logits) {
  if (rule.top_groups == rule.groups) return kAllLanes;
  Candidate own = {.index = Lane()};
  if (own.index < rule.groups) {
    for (int i = 0; i < group_size; ++i) {
      own.score = fmaxf(own.score, logits[own.index * group_size + i]);
    }
  }
  int place = 0;
  for (int group = 0; group < rule.groups; ++group) {
    const Candidate other = {__shfl_sync(kAllLanes, own.score, group), group};
    place += other.Precedes(own);
  }
  return __ballot_sync(kAllLanes, place < rule.top_groups);
}

// Returns the best expert in the open groups that ranks after `last`.
__device__ Candidate NextBest(const RouteArguments& arguments,
                              const float* logits, unsigned open_groups,
                              Candidate last) {
  Candidate best;
  for (int i = Lane(); i < arguments.params.rule.experts; i += kWarpSize) {
    const Candidate expert = {fmaxf(logits[i], -INFINITY), i};
    const bool open = open_groups >> arguments.group_size.Quotient(i) & 1;
    if (open && last.Precedes(expert) && expert.Precedes(best)) best = expert;
  }
  const float score = LaneMax(best.score);
  return {score, __reduce_min_sync(kAllLanes,
                                   best.score == score ? best.index : INT_MAX)};
}

__device__ float Exp(float x) { return Exp2(x * std::numbers::log2e_v<float>); }

__device__ ExpertChoice Choose(const RouteArguments& arguments,
                               const float* logits) {
  const RoutingRule& rule = arguments.params.rule;
  const unsigned open_groups =
      OpenGroups(rule, arguments.group_size.value(), logits);
  Candidate own;
  Candidate last = {INFINITY, -1};
  for (int i = 0; i < rule.top_k; ++i) {
    last = NextBest(arguments, logits, open_groups, last);
    if (Lane() == i) own = last;
  }

  const float largest = __shfl_sync(kAllLanes, own.score, 0);
  float total = 0;
  for (int i = Lane(); i < rule.experts; i += kWarpSize) {
    total += Exp(logits[i] - largest);
  }
  float share = Exp(own.score - largest) * Reciprocal(LaneSum(total));
  if (rule.renormalize) share *= Reciprocal(LaneSum(share));
  if (Lane() < rule.top_k) return {own.index, share * rule.scale};
  return {rule.experts + Lane() - rule.top_k, 1};
}

__global__ void RouteKernel(const __grid_constant__ RouteArguments arguments) {
  FollowPreviousKernel();
  const RouteParams& params = arguments.params;
  const int row = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (row >= params.logits.rows) return;
  ExpertChoice choice;
  if (params.cache_slots == nullptr || params.cache_slots[row] >= 0) {
    choice = Choose(arguments, RowOf<float>(params.logits, row));
  }
  const int choices = params.rule.choices();
  if (Lane() < choices) params.choices[row * choices + Lane()] = choice;
}

}  // namespace

void Route(const RouteParams& params, Launcher& launcher) {
  launcher.Launch(
      RouteKernel,
      {dim3(DivideUp(params.logits.rows, kWarps)), kWarps * kWarpSize},
      {params, Divisor(params.rule.experts / params.rule.groups)});
}

}  // namespace quire::kernels::cuda
