// The sampler never sorts a row. Every filter is reduced to a floor, the lowest
// logit that it keeps, and passes skip the blocks whose maximum is below that.

#include "kernels/cpu/sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "common/rounding.h"
#include "kernels/cpu/sampling/passes.h"
#include "kernels/sample_rules.h"

namespace quire::kernels {
namespace {

// The lowest logit that a filter keeps.
struct Cutoff {
  float logit = kNoFloor;
  int ties = 0;  // How many tokens have exactly that logit.
  int ties_needed = 0;
};

WeightCurve CurveOf(float highest, float temperature) {
  return {highest, std::max(Saturate(1 / temperature),
                            std::numeric_limits<float>::min())};
}

// Returns the lowest logit whose weight is at least `weight`, in [0, 1].
float FloorOfWeight(WeightCurve curve, double weight) {
  const double exact = curve.highest + std::log(weight) / curve.scale;
  if (exact <= kNoFloor) return kNoFloor;
  const auto floor = static_cast<float>(exact);
  return floor < exact ? std::nextafter(floor, curve.highest) : floor;
}

float PickPivot(std::span<const float> values, std::minstd_rand& random) {
  const float a = values[random() % values.size()];
  const float b = values[random() % values.size()];
  const float c = values[random() % values.size()];
  return std::clamp(c, std::min(a, b), std::max(a, b));
}

class BlockSampler final : public CpuSampler {
 public:
  BlockSampler(SimdTarget target, int vocab_size)
      : passes_(SamplerPasses::For(target)),
        maxima_(DivideUp(vocab_size, kLogitBlock)),
        block_weights_(maxima_.size()),
        edited_(new float[vocab_size]),
        candidates_(new float[vocab_size + kLogitBlock]),
        spare_(new float[vocab_size + kLogitBlock]),
        token_counts_(vocab_size) {}

  void Sample(const SampleParams& params, int index) override {
    const std::span<float> logits(params.logits.Row(index), params.logits.cols);
    const SampleRow& row = params.rows[index];
    TokenId& token = params.tokens[index];
    SampleReport& report = params.reports[index];
    token = 0;
    // Only logprobs need a pass over the logits before they are masked.
    const bool wants_logprobs = row.top_logprobs != kNoLogprobs;
    report = {.finite = Scan(logits, wants_logprobs ? nullptr : row.mask)};
    if (!report.finite) return;

    const float highest = highest_;
    const float log_sum =
        wants_logprobs ? std::log(WeighBlocks({highest, 1}, kNoFloor)) : 0;
    if (row.top_logprobs > 0)
      ListTopLogprobs(row.top_logprobs, log_sum, report);
    if (wants_logprobs && row.mask != nullptr && !Scan(logits, row.mask)) {
      report = {.finite = false};
      return;
    }
    token = row.score_only ? row.history[row.length] : Choose(row);
    if (wants_logprobs) {
      report.logprob = Logprob(logits[token], highest, log_sum);
    }
  }

 private:
  // Makes `logits` the row that the other methods work on, masking it in place.
  // Returns false if nothing can be drawn from it.
  bool Scan(std::span<float> logits, const uint32_t* mask = nullptr) {
    logits_ = logits;
    num_blocks_ = DivideUp(static_cast<int>(logits.size()), kLogitBlock);
    const bool usable =
        mask == nullptr
            ? passes_.block_maxima(logits, maxima_.data())
            : passes_.masked_block_maxima(logits, mask, maxima_.data());
    if (!usable) return false;
    highest_ = kImpossible;
    for (const float maximum : Maxima()) highest_ = std::max(highest_, maximum);
    return highest_ != kImpossible;
  }

  std::span<const float> Maxima() const {
    return std::span(maxima_).first(num_blocks_);
  }

  std::span<float> Block(int block) const {
    const std::span<float> rest = logits_.subspan(block * kLogitBlock);
    return rest.first(std::min<size_t>(kLogitBlock, rest.size()));
  }

  // Calls `visit(token)` for each token with a logit >= `floor`, in order of
  // id, until it returns false.
  template <typename Visit>
  void VisitTokens(float floor, Visit visit) const {
    for (int block = 0; block < num_blocks_; ++block) {
      if (maxima_[block] < floor) continue;
      for (const float& logit : Block(block)) {
        if (logit >= floor && !visit(TokenOf(logit))) return;
      }
    }
  }

  TokenId TokenOf(const float& logit) const {
    return static_cast<TokenId>(&logit - logits_.data());
  }

  // Sums the weights of the logits >= `floor` by block, and returns the total.
  double WeighBlocks(WeightCurve curve, float floor) {
    double total = 0;
    for (int block = 0; block < num_blocks_; ++block) {
      block_weights_[block] = maxima_[block] < floor
                                  ? 0
                                  : passes_.weight(Block(block), curve, floor);
      total += block_weights_[block];
    }
    return total;
  }

  // Copies the logits >= `floor` to `candidates_`, and returns their count.
  int CollectCandidates(float floor) {
    int size = 0;
    for (int block = 0; block < num_blocks_; ++block) {
      if (maxima_[block] < floor) continue;
      size += passes_.keep_at_least(Block(block), floor, &candidates_[size]);
    }
    return size;
  }

  // Finds, by quickselect, how many of the `size` candidates must be taken from
  // the top for their `measure` to reach `goal`, which must be positive.
  template <typename Measure>
  Cutoff SelectCutoff(int size, double goal, Measure measure) {
    std::minstd_rand random;
    Cutoff cutoff;
    while (size > 0 && goal > 0) {
      const std::span<const float> values(candidates_.get(), size);
      const float pivot = PickPivot(values, random);
      const int num_above = passes_.keep_above(values, pivot, &spare_[0]);
      const double above = measure(std::span(&spare_[0], num_above));
      if (above >= goal) {
        std::swap(candidates_, spare_);
        size = num_above;
        continue;
      }
      const int num_below =
          passes_.keep_below(values, pivot, candidates_.get());
      const int ties = size - num_above - num_below;
      const double each = measure(std::span(&pivot, 1));
      goal -= above;
      const double needed = goal < ties * each ? std::ceil(goal / each) : ties;
      cutoff = {pivot, ties, static_cast<int>(needed)};
      goal -= ties * each;
      size = num_below;
    }
    return cutoff;
  }

  // Returns the k-th highest logit, or the lowest if fewer tokens are possible.
  Cutoff TopKCutoff(int k) {
    const auto count = [](std::span<const float> values) {
      return static_cast<double>(values.size());
    };
    // At least k logits reach the k-th highest block maximum.
    const int blocks =
        passes_.keep_at_least(Maxima(), kNoFloor, candidates_.get());
    const float floor =
        k <= blocks ? SelectCutoff(blocks, k, count).logit : kNoFloor;
    return SelectCutoff(CollectCandidates(floor), k, count);
  }

  void ListTopLogprobs(int wanted, float log_sum, SampleReport& report) {
    TokenId* const top = report.top_tokens;
    const auto is_likelier = [&](TokenId a, TokenId b) {
      return logits_[a] > logits_[b];
    };
    VisitTokens(TopKCutoff(wanted).logit, [&](TokenId token) {
      TokenId* const place =
          std::upper_bound(top, top + report.num_top, token, is_likelier);
      if (place == top + wanted) return true;
      report.num_top = std::min(report.num_top + 1, wanted);
      std::copy_backward(place, top + report.num_top - 1, top + report.num_top);
      *place = token;
      return true;
    });
    for (int i = 0; i < report.num_top; ++i) {
      report.top_logprobs[i] = Logprob(logits_[top[i]], highest_, log_sum);
    }
  }

  TokenId Choose(const SampleRow& row) {
    const SamplingKnobs& knobs = row.knobs;
    if (row.num_biases > 0 || row.num_banned > 0 || HasPenalty(knobs)) {
      const std::span<const float> raw = logits_;
      if (!Scan(Edit(raw, row, row.num_banned))) Scan(Edit(raw, row, 0));
    }
    if (knobs.temperature == 0) return Greedy();

    const WeightCurve curve = CurveOf(highest_, knobs.temperature);
    float floor = kNoFloor;
    if (knobs.top_k > 0 && knobs.top_k < std::ssize(logits_)) {
      floor = TopKCutoff(knobs.top_k).logit;
    }
    if (knobs.top_p < 1) floor = ApplyTopP(knobs.top_p, curve, floor);
    if (knobs.min_p > 0) {
      floor = std::max(floor, FloorOfWeight(curve, knobs.min_p));
    }
    return Draw(row, curve, floor);
  }

  // Returns a copy of `raw` with bias, penalties and the first `num_banned`
  // bans applied. `raw` itself is still needed for logprobs.
  std::span<float> Edit(std::span<const float> raw, const SampleRow& row,
                        int num_banned) {
    std::copy(raw.begin(), raw.end(), edited_.get());
    for (const LogitBias& bias : std::span(row.biases, row.num_biases)) {
      edited_[bias.token] = Biased(edited_[bias.token], bias.bias);
    }
    if (HasPenalty(row.knobs)) ApplyPenalties(row);
    for (const TokenId token : std::span(row.banned, num_banned)) {
      edited_[token] = kImpossible;
    }
    return {edited_.get(), raw.size()};
  }

  void ApplyPenalties(const SampleRow& row) {
    const std::span<const TokenId> history(row.history, row.length);
    for (const TokenId token : history) token_counts_[token] = 1;
    for (int i = row.prompt_length; i < row.length; ++i) {
      ++token_counts_[history[i]];
    }
    for (const TokenId token : history) {
      if (const int seen = std::exchange(token_counts_[token], 0); seen > 0) {
        edited_[token] = Penalised(edited_[token], row.knobs, seen - 1);
      }
    }
  }

  TokenId Greedy() const {
    TokenId first = 0;
    VisitTokens(highest_, [&](TokenId token) {
      first = token;
      return false;
    });
    return first;
  }

  // Returns the new floor, and bans the tokens tied at it that top-p drops.
  float ApplyTopP(float top_p, WeightCurve curve, float floor) {
    const double total = WeighBlocks(curve, floor);
    // Tokens below this weight total under half of what top-p drops.
    const double negligible = (1.0 - top_p) * total / (2 * logits_.size());
    const int size =
        CollectCandidates(std::max(floor, FloorOfWeight(curve, negligible)));
    const Cutoff cutoff = SelectCutoff(
        size, TopPWeight(top_p, total), [&](std::span<const float> logits) {
          return passes_.weight(logits, curve, kNoFloor);
        });
    if (cutoff.ties_needed < cutoff.ties) BanSurplusTies(cutoff);
    return cutoff.logit;
  }

  void BanSurplusTies(const Cutoff& cutoff) {
    int seen = 0;
    VisitTokens(cutoff.logit, [&](TokenId token) {
      if (logits_[token] == cutoff.logit && ++seen > cutoff.ties_needed) {
        logits_[token] = kImpossible;
      }
      return seen < cutoff.ties;
    });
  }

  // Finds the block, then the token in it. If rounding leaves the running sum
  // short, this takes the last token with any weight.
  TokenId Draw(const SampleRow& row, WeightCurve curve, float floor) {
    double remaining = DrawnWeight(row, WeighBlocks(curve, floor));
    int block = 0;
    for (int i = 0; i < num_blocks_ && remaining >= 0; ++i) {
      if (block_weights_[i] > 0) block = i;
      remaining -= block_weights_[i];
    }
    remaining += block_weights_[block];

    TokenId token = 0;
    for (const float& logit : Block(block)) {
      if (logit < floor) continue;
      const double weight = passes_.weight({&logit, 1}, curve, floor);
      if (weight > 0) token = TokenOf(logit);
      remaining -= weight;
      if (remaining < 0) break;
    }
    return token;
  }

  const SamplerPasses passes_;

  // The row, as Scan() found it.
  std::span<float> logits_;
  int num_blocks_ = 0;
  float highest_ = 0;
  std::vector<float> maxima_;

  std::vector<double> block_weights_;
  // Uninitialised, so that they take no memory until a row needs them.
  std::unique_ptr<float[]> edited_;
  std::unique_ptr<float[]> candidates_;
  std::unique_ptr<float[]> spare_;
  // Zero between rows. For a token in the history: 1 + its count in the output.
  std::vector<int32_t> token_counts_;
};

}  // namespace

std::unique_ptr<CpuSampler> CpuSampler::Create(SimdTarget target,
                                               int vocab_size) {
  return std::make_unique<BlockSampler>(target, vocab_size);
}

}  // namespace quire::kernels
