#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/reference/operations.h"

namespace quire::kernels {
namespace {

// Returns the experts of the best groups, best first.
std::vector<int> RankCandidates(const RoutingRule& rule, const float* logits) {
  std::vector<int> ranked(rule.experts);
  std::iota(ranked.begin(), ranked.end(), 0);
  const auto score = [&](int expert) {
    return std::isnan(logits[expert]) ? -INFINITY : logits[expert];
  };
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](int a, int b) { return score(a) > score(b); });

  // The best groups are those that appear first in the ranking.
  std::vector<bool> open(rule.groups);
  std::vector<int> candidates;
  for (const int expert : ranked) {
    const int group = expert / (rule.experts / rule.groups);
    if (std::count(open.begin(), open.end(), true) < rule.top_groups) {
      open[group] = true;
    }
    if (open[group]) candidates.push_back(expert);
  }
  return candidates;
}

std::vector<double> Softmax(const float* logits, int count) {
  const double largest = *std::max_element(logits, logits + count);
  std::vector<double> shares(count);
  for (int i = 0; i < count; ++i) shares[i] = std::exp(logits[i] - largest);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

MatrixView ViewOf(std::vector<float>& row) {
  const auto size = static_cast<int32_t>(row.size());
  return {row.data(), DType::kF32, 1, size, size};
}

}  // namespace

void ReferenceRoute(const RouteParams& params) {
  const RoutingRule& rule = params.rule;
  for (int row = 0; row < params.logits.rows; ++row) {
    ExpertChoice* choices = params.choices + row * rule.choices();
    if (params.cache_slots != nullptr && params.cache_slots[row] < 0) {
      std::fill_n(choices, rule.choices(), ExpertChoice{});
      continue;
    }
    const float* logits = params.logits.Row(row);
    const std::vector<int> ranked = RankCandidates(rule, logits);
    const std::vector<double> shares = Softmax(logits, rule.experts);
    double chosen = 0;
    for (int i = 0; i < rule.top_k; ++i) chosen += shares[ranked[i]];
    const double scale = rule.scale / (rule.renormalize ? chosen : 1);
    for (int i = 0; i < rule.top_k; ++i) {
      choices[i] = {ranked[i], static_cast<float>(shares[ranked[i]] * scale)};
    }
    for (int i = 0; i < rule.shared; ++i) {
      choices[rule.top_k + i] = {rule.experts + i, 1};
    }
  }
}

void ReferenceExperts(const ExpertsParams& params, Backend& reference) {
  const int width = params.down->inputs;
  std::vector<float> gate_up(2 * width);
  std::vector<float> result(params.out.cols);
  const MatrixView gate = ViewOf(gate_up).Cols(0, width);
  const MatrixView up = ViewOf(gate_up).Cols(width, width);
  for (int row = 0; row < params.in.rows; ++row) {
    std::vector<double> sums(result.size());
    for (int i = 0; i < params.choices_per_token; ++i) {
      const auto [expert, weight] =
          params.choices[row * params.choices_per_token + i];
      if (expert == kNoExpert) continue;
      reference.Matmul({.in = params.in.Rows(row, 1),
                        .weights = &params.gate_up->pieces[expert],
                        .out = ViewOf(gate_up)});
      reference.Activation({params.activation, gate, up, gate});
      reference.Matmul({.in = gate,
                        .weights = &params.down->pieces[expert],
                        .out = ViewOf(result)});
      for (size_t col = 0; col < sums.size(); ++col) {
        sums[col] += double{weight} * result[col];
      }
    }
    std::copy(sums.begin(), sums.end(), params.out.Row(row));
  }
}

}  // namespace quire::kernels
