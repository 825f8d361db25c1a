// Made-up operands of Backend::Experts.

#ifndef QUIRE_TESTS_KERNELS_EXPERTS_CASE_H_
#define QUIRE_TESTS_KERNELS_EXPERTS_CASE_H_

#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "tests/support/backend_test.h"

namespace quire::kernels {

// The same sizes give the same weights, which every number type holds exactly,
// on any back end.
class ExpertsCase {
 public:
  // Every weight of the experts in `spoiled` is NaN.
  ExpertsCase(TestDevice& device, const ExpertLimits& sizes, int most_tokens,
              const std::vector<int>& spoiled = {})
      : device_(device),
        sizes_(sizes),
        gate_up_(Pack(2, sizes.width, sizes.hidden, spoiled)),
        down_(Pack(1, sizes.hidden, sizes.width, spoiled)) {
    QUIRE_CHECK(device
                    ->Reserve({.tokens = most_tokens,
                               .matmul_inputs = sizes.hidden + sizes.width,
                               .vocab_size = 1,
                               .experts = sizes})
                    .ok());
  }

  std::vector<float> RandomInputs(int tokens, uint32_t seed = 3) const {
    return Exact(RandomValues(tokens * sizes_.hidden, seed), 2);
  }

  // Among the first `used` experts.
  std::vector<ExpertChoice> RandomChoices(int tokens, int used) const {
    std::vector<int> experts(used);
    std::iota(experts.begin(), experts.end(), 0);
    std::minstd_rand engine(tokens);
    std::vector<ExpertChoice> choices;
    for (int token = 0; token < tokens; ++token) {
      std::shuffle(experts.begin(), experts.end(), engine);
      for (int i = 0; i < sizes_.choices_per_token; ++i) {
        choices.push_back({experts[i], (1 + engine() % 8) / 8.0F});
      }
    }
    return choices;
  }

  // Rows have NaN between them, and `out` starts as NaN.
  ExpertsParams Put(const std::vector<float>& in,
                    const std::vector<ExpertChoice>& choices) const {
    const int hidden = sizes_.hidden;
    const int stride = hidden + 16;  // Whole sectors, for counting loads.
    std::vector<float> spaced(in.size() / hidden * stride, NAN);
    const MatrixView out = device_.PutMatrix(spaced, stride);
    for (int row = 0; row < out.rows; ++row) {
      std::copy_n(&in[row * hidden], hidden, &spaced[row * stride]);
    }
    return {.in = device_.PutActivations(spaced, stride).Cols(0, hidden),
            .choices = device_.Put(choices),
            .choices_per_token = sizes_.choices_per_token,
            .gate_up = &gate_up_,
            .down = &down_,
            .out = out.Cols(0, hidden)};
  }

  std::vector<float> Run(
      const std::vector<float>& in, const std::vector<ExpertChoice>& choices,
      ActivationKind activation = ActivationKind::kSilu) const {
    ExpertsParams params = Put(in, choices);
    params.activation = activation;
    device_->Experts(params);
    return device_.GetMatrix(params.out);
  }

 private:
  static std::vector<float> Exact(std::vector<float> values, float scale) {
    for (float& value : values) value = scale * std::round(value * 64) / 64;
    return values;
  }

  PackedBatch Pack(int parts_an_expert, int rows, int cols,
                   const std::vector<int>& spoiled) const {
    const int count = sizes_.count * parts_an_expert;
    const int size = rows * cols;
    // It keeps sums near 1.
    const float scale = std::exp2(-std::floor(std::log2(cols) / 2));
    std::vector<float> values = Exact(RandomValues(count * size, rows), scale);
    for (const int expert : spoiled) {
      std::fill_n(&values[expert * parts_an_expert * size],
                  parts_an_expert * size, NAN);
    }
    const std::vector<char> bytes = TestDevice::Encode(values, DType::kBf16);
    std::vector<HostMatrix> parts(count);
    for (int i = 0; i < count; ++i) {
      parts[i] = {&bytes[i * size * 2], DType::kBf16, rows, cols, cols};
    }
    return device_->PackBatch(parts, sizes_.count).value();
  }

  TestDevice& device_;
  ExpertLimits sizes_;
  PackedBatch gate_up_;
  PackedBatch down_;
};

}  // namespace quire::kernels

#endif  // QUIRE_TESTS_KERNELS_EXPERTS_CASE_H_
