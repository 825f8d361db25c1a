#include "kernels/cpu/matmul/routing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace quire::kernels {
namespace {

// Keeps the indices with the best scores. Offer them in ascending order.
class TopK {
 public:
  explicit TopK(int k) : k_(k) {}

  void Offer(int index, float score) {
    if (std::isnan(score)) score = -INFINITY;
    if (size_ == k_ && score <= scores_[size_ - 1]) return;
    size_ = std::min(size_ + 1, k_);
    int place = size_ - 1;
    for (; place > 0 && score > scores_[place - 1]; --place) {
      scores_[place] = scores_[place - 1];
      indices_[place] = indices_[place - 1];
    }
    scores_[place] = score;
    indices_[place] = index;
  }

  // Returns the kept indices, best first.
  std::span<int> indices() { return std::span(indices_).first(size_); }

 private:
  static constexpr int kMaxK = std::max(kMaxChoices, kMaxExpertGroups);

  int k_;
  int size_ = 0;
  std::array<float, kMaxK> scores_;
  std::array<int, kMaxK> indices_;
};

// Ignores NaN.
float Largest(const float* values, int count) {
  float largest = -INFINITY;
  for (int i = 0; i < count; ++i) largest = std::max(largest, values[i]);
  return largest;
}

TopK ChooseExperts(const RoutingRule& rule, const float* logits) {
  const int size = rule.experts / rule.groups;
  TopK groups(rule.top_groups);
  for (int group = 0; group < rule.groups; ++group) {
    groups.Offer(group, Largest(logits + group * size, size));
  }
  std::ranges::sort(groups.indices());
  TopK experts(rule.top_k);
  for (const int group : groups.indices()) {
    for (int i = group * size; i < (group + 1) * size; ++i) {
      experts.Offer(i, logits[i]);
    }
  }
  return experts;
}

}  // namespace

void RouteRow(const RouteParams& params, int row) {
  const RoutingRule& rule = params.rule;
  const std::span choices(params.choices + row * rule.choices(),
                          rule.choices());
  if (params.cache_slots != nullptr && params.cache_slots[row] < 0) {
    std::ranges::fill(choices, ExpertChoice{});
    return;
  }
  const float* logits = params.logits.Row(row);
  TopK top = ChooseExperts(rule, logits);
  const float largest = logits[top.indices().front()];
  float total = 0;
  for (int i = 0; i < rule.experts; ++i) total += std::exp(logits[i] - largest);

  float chosen = 0;
  auto next = choices.begin();
  for (const int expert : top.indices()) {
    *next = {expert, std::exp(logits[expert] - largest) / total};
    chosen += next++->weight;
  }
  const float scale = rule.renormalize ? rule.scale / chosen : rule.scale;
  for (ExpertChoice& choice : choices.first(rule.top_k)) choice.weight *= scale;
  for (int i = 0; i < rule.shared; ++i) *next++ = {rule.experts + i, 1};
}

}  // namespace quire::kernels
