#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "kernels/reference/operations.h"
#include "kernels/sample_rules.h"

namespace quire::kernels {
namespace {

struct Candidate {
  TokenId token = 0;
  float logit = 0;
  double weight = 0;  // Its probability relative to the likeliest token's.
};

using Candidates = std::vector<Candidate>;

bool IsUsable(std::span<const float> logits) {
  bool any_finite = false;
  for (const float logit : logits) {
    if (!std::isfinite(logit) && logit != kImpossible) return false;
    any_finite |= std::isfinite(logit);
  }
  return any_finite;
}

// Returns the possible tokens, likeliest first, with ties in order of id.
Candidates Ranked(std::span<const float> logits) {
  Candidates ranked;
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] != kImpossible) ranked.push_back({token, logits[token]});
  }
  std::ranges::stable_sort(ranked, std::greater(), &Candidate::logit);
  return ranked;
}

void Weigh(double temperature, Candidates& ranked) {
  const double highest = ranked.front().logit;
  for (Candidate& candidate : ranked) {
    candidate.weight = std::exp((candidate.logit - highest) / temperature);
  }
}

double TotalWeight(const Candidates& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

std::vector<float> Masked(const SampleRow& row, std::span<const float> logits) {
  std::vector<float> masked(logits.begin(), logits.end());
  if (row.mask == nullptr) return masked;
  for (TokenId token = 0; token < std::ssize(masked); ++token) {
    if (!MaskAllows(row.mask, token)) masked[token] = kImpossible;
  }
  return masked;
}

void ApplyBiasAndPenalties(const SampleRow& row, std::span<float> logits) {
  for (const LogitBias& bias : std::span(row.biases, row.num_biases)) {
    logits[bias.token] = Biased(logits[bias.token], bias.bias);
  }
  std::map<TokenId, int> output_counts;
  for (int i = 0; i < row.length; ++i) {
    output_counts[row.history[i]] += i >= row.prompt_length ? 1 : 0;
  }
  for (const auto& [token, count] : output_counts) {
    logits[token] = Penalised(logits[token], row.knobs, count);
  }
}

void ApplyBans(const SampleRow& row, std::vector<float>& logits) {
  std::vector<float> allowed = logits;
  for (const TokenId token : std::span(row.banned, row.num_banned)) {
    allowed[token] = kImpossible;
  }
  if (IsUsable(allowed)) logits = allowed;
}

void ApplyTopK(int top_k, Candidates& ranked) {
  if (top_k <= 0 || top_k >= std::ssize(ranked)) return;
  const float kth = ranked[top_k - 1].logit;
  std::erase_if(ranked, [&](const Candidate& c) { return c.logit < kth; });
}

void ApplyTopP(float top_p, Candidates& ranked) {
  if (top_p >= 1) return;
  const double goal = TopPWeight(top_p, TotalWeight(ranked));
  size_t kept = 0;
  for (double ahead = 0; kept < ranked.size() && ahead < goal; ++kept) {
    ahead += ranked[kept].weight;
  }
  ranked.resize(kept);
}

TokenId Draw(const SampleRow& row, Candidates candidates) {
  std::ranges::sort(candidates, {}, &Candidate::token);
  const double drawn = DrawnWeight(row, TotalWeight(candidates));
  double running = 0;
  for (const Candidate& candidate : candidates) {
    running += candidate.weight;
    if (running > drawn) return candidate.token;
  }
  return candidates.back().token;
}

TokenId Choose(const SampleRow& row, std::vector<float> logits) {
  const SamplingKnobs& knobs = row.knobs;
  ApplyBiasAndPenalties(row, logits);
  ApplyBans(row, logits);

  Candidates candidates = Ranked(logits);
  if (knobs.temperature == 0) return candidates.front().token;
  Weigh(knobs.temperature, candidates);
  ApplyTopK(knobs.top_k, candidates);
  ApplyTopP(knobs.top_p, candidates);
  std::erase_if(candidates,
                [&](const Candidate& c) { return c.weight < knobs.min_p; });
  return Draw(row, std::move(candidates));
}

void ReportLogprobs(std::span<const float> logits, TokenId token,
                    int alternatives, SampleReport& report) {
  Candidates ranked = Ranked(logits);
  Weigh(1, ranked);
  const float highest = ranked.front().logit;
  const auto log_sum = static_cast<float>(std::log(TotalWeight(ranked)));
  report.logprob = Logprob(logits[token], highest, log_sum);
  report.num_top = std::min(alternatives, static_cast<int>(ranked.size()));
  for (int i = 0; i < report.num_top; ++i) {
    report.top_tokens[i] = ranked[i].token;
    report.top_logprobs[i] = Logprob(ranked[i].logit, highest, log_sum);
  }
}

}  // namespace

void ReferenceSample(const SampleParams& params) {
  for (int i = 0; i < params.logits.rows; ++i) {
    const std::span<const float> logits(params.logits.Row(i),
                                        params.logits.cols);
    const SampleRow& row = params.rows[i];
    TokenId& token = params.tokens[i];
    SampleReport& report = params.reports[i];
    token = 0;
    const std::vector<float> masked = Masked(row, logits);
    report = {.finite = IsUsable(logits) && IsUsable(masked)};
    if (!report.finite) continue;
    token = row.score_only ? row.history[row.length] : Choose(row, masked);
    if (row.top_logprobs != kNoLogprobs) {
      ReportLogprobs(logits, token, row.top_logprobs, report);
    }
  }
}

}  // namespace quire::kernels
