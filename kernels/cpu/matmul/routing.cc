#include "kernels/cpu/matmul/routing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace quire::kernels {
namespace {

// The best few of the indices offered, which come in ascending order.
class Leaders {
 public:
  explicit Leaders(int most) : most_(most) {}

  void Offer(int index, float score) {
    if (std::isnan(score)) score = -INFINITY;
    if (size_ == most_ && score <= scores_[size_ - 1]) return;
    size_ = std::min(size_ + 1, most_);
    int place = size_ - 1;
    for (; place > 0 && score > scores_[place - 1]; --place) {
      scores_[place] = scores_[place - 1];
      indices_[place] = indices_[place - 1];
    }
    scores_[place] = score;
    indices_[place] = index;
  }

  // Best first.
  std::span<int> indices() { return std::span(indices_).first(size_); }

 private:
  static constexpr int kRoom = std::max(kMaxChoices, kMaxExpertGroups);

  int most_;
  int size_ = 0;
  std::array<float, kRoom> scores_;
  std::array<int, kRoom> indices_;
};

// It passes over NaN.
float Largest(const float* values, int count) {
  float largest = -INFINITY;
  for (int i = 0; i < count; ++i) largest = std::max(largest, values[i]);
  return largest;
}

Leaders ChooseExperts(const RoutingRule& rule, const float* logits) {
  const int size = rule.experts / rule.groups;
  Leaders groups(rule.top_groups);
  for (int group = 0; group < rule.groups; ++group) {
    groups.Offer(group, Largest(logits + group * size, size));
  }
  std::ranges::sort(groups.indices());
  Leaders experts(rule.top_k);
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
  Leaders leaders = ChooseExperts(rule, logits);
  const float largest = logits[leaders.indices().front()];
  float total = 0;
  for (int i = 0; i < rule.experts; ++i) total += std::exp(logits[i] - largest);

  float chosen = 0;
  auto next = choices.begin();
  for (const int expert : leaders.indices()) {
    *next = {expert, std::exp(logits[expert] - largest) / total};
    chosen += next++->weight;
  }
  const float scale = rule.renormalize ? rule.scale / chosen : rule.scale;
  for (ExpertChoice& choice : choices.first(rule.top_k)) choice.weight *= scale;
  for (int i = 0; i < rule.shared; ++i) *next++ = {rule.experts + i, 1};
}

}  // namespace quire::kernels
