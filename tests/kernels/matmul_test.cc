#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "tests/kernels/rounding_error.h"
#include "tests/support/backend_test.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

using MatmulTest = BackendTest;
QUIRE_TEST_EVERY_BACKEND(MatmulTest);

constexpr DType kDTypes[] = {DType::kF32, DType::kF16, DType::kBf16};

struct Weights {
  // Stored as `dtype`, and then rounded to `held` too.
  Weights(int outputs, int inputs, DType dtype, DType held = DType::kF32) {
    std::vector<float> values = RandomValues(outputs * inputs, 1);
    for (float& value : values) value = RoundTo(held, RoundTo(dtype, value));
    bytes = TestDevice::Encode(values, dtype);
    matrix = {bytes.data(), dtype, outputs, inputs, inputs};
  }

  std::vector<char> bytes;
  HostMatrix matrix;
};

// The type that packing rounds weights to.
DType HeldType(const BackendKind& kind, DType product) {
  return kind.converts_weights ? product : DType::kF32;
}

// The output is a slice of a wider matrix, whose other columns must not change.
std::vector<float> Multiply(TestDevice& device,
                            const std::vector<HostMatrix>& parts,
                            const std::vector<float>& in, bool with_bias) {
  const PackedMatrix weights = device->Pack(parts).value();
  const MatrixView x = device.PutActivations(in, weights.cols);
  const int wide_cols = weights.rows + 2;
  const MatrixView wide =
      device.PutMatrix(std::vector<float>(x.rows * wide_cols, 7), wide_cols);
  device->Matmul(
      {.in = x,
       .weights = &weights,
       .bias = with_bias ? device.Put(RandomValues(weights.rows, 2)) : nullptr,
       .out = wide.Cols(1, weights.rows)});
  for (const int col : {0, wide_cols - 1}) {
    EXPECT_EQ(device.GetMatrix(wide.Cols(col, 1)),
              std::vector<float>(x.rows, 7));
  }
  return device.GetMatrix(wide.Cols(1, weights.rows));
}

TEST(ReferenceMatmulTest, MultipliesByTheTranspose) {
  const float weights[] = {1, 2, 3, 4, 5, 6};
  TestDevice device(ReferenceKind());
  EXPECT_EQ(Multiply(device, {{weights, DType::kF32, 2, 3, 3}},
                     {1, 10, 100, -1, 0, 1}, false),
            (std::vector<float>{321, 654, 2, 2}));
}

TEST_P(MatmulTest, MatchesTheReferenceForEveryTileHeightAndType) {
  for (const DType product : GetParam().product_dtypes) {
    TestDevice device(GetParam(), product);
    TestDevice reference(ReferenceKind(), product);
    for (const DType stored : kDTypes) {
      // Neither size is a whole number of panels.
      const Weights weights(45, 71, stored);
      const Weights held(45, 71, stored, HeldType(GetParam(), product));
      for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 29}) {
        const std::vector<float> in = RandomValues(rows * 71, rows);
        const bool bias = rows % 2 == 0;
        EXPECT_TRUE(AllNear(Multiply(device, {weights.matrix}, in, bias),
                            Multiply(reference, {held.matrix}, in, bias), 1e-5))
            << rows << " rows of " << NameOf(product) << " by "
            << NameOf(stored);
      }
    }
  }
}

TEST_P(MatmulTest, StacksSlicesAndTransposes) {
  const DType product = GetParam().product_dtypes.front();
  for (const DType stored : kDTypes) {
    const Weights source(100, 100, stored, HeldType(GetParam(), product));
    const char* odd = source.bytes.data() + 3 * SizeOf(stored);
    const std::vector<HostMatrix> parts = {{odd, stored, 20, 64, 100, 1},
                                           {odd, stored, 50, 64, 1, 100},
                                           {odd, stored, 1, 64, 100, 1}};
    TestDevice device(GetParam());
    TestDevice reference(ReferenceKind(), product);
    const std::vector<float> in = RandomValues(3 * 64, 3);
    EXPECT_TRUE(AllNear(Multiply(device, parts, in, false),
                        Multiply(reference, parts, in, false), 1e-5));
  }
}

TEST_P(MatmulTest, WritesActivationsWithABias) {
  const DType product = GetParam().product_dtypes.front();
  // A back end may have one kernel for few rows and another for many.
  for (const auto& [rows, outputs] :
       {std::pair{3, 45}, {3, 48}, {70, 45}, {70, 48}}) {
    const Weights weights(outputs, 64, product);
    const std::vector<float> in = RandomValues(rows * 64, 7);
    const std::vector<float> stale = RandomValues(rows * outputs, 6);
    const auto run = [&](TestDevice& device) {
      const PackedMatrix packed = device->Pack({&weights.matrix, 1}).value();
      const MatrixView out = device.PutActivations(stale, packed.rows);
      device->Matmul({.in = device.PutActivations(in, 64),
                      .weights = &packed,
                      .bias = device.Put(RandomValues(packed.rows, 8)),
                      .out = out});
      return device.GetMatrix(out);
    };
    TestDevice device(GetParam());
    TestDevice reference(ReferenceKind(), product);
    const float tolerance = 1e-5 + RoundingError(device->activation_dtype());
    EXPECT_TRUE(AllNear(run(device), run(reference), tolerance))
        << rows << " x " << outputs;
  }
}

TEST_P(MatmulTest, RefusesPartsOfMixedTypes) {
  const Weights first(4, 32, DType::kF16);
  const Weights second(4, 32, DType::kBf16);
  const HostMatrix parts[] = {first.matrix, second.matrix};
  EXPECT_TRUE(FailsWith(TestDevice(GetParam())->Pack(parts), "f16 and bf16"));
}

TEST_P(MatmulTest, ARowHasTheSameBitsInAnyBatchOnAnyThreads) {
  if (!GetParam().batch_invariant_matmul) {
    GTEST_SKIP() << "not applicable: this back end does not promise it";
  }
  // Deep enough for the rows to be cut into several blocks.
  constexpr int kInputs = 2048;
  constexpr int kOutputs = 40;
  constexpr int kRows = 100;
  const std::vector<float> in = RandomValues(kRows * kInputs, 4);
  for (const DType dtype : GetParam().product_dtypes) {
    const Weights weights(kOutputs, kInputs, dtype);
    TestDevice many(GetParam(), dtype, 3);
    const std::vector<float> all = Multiply(many, {weights.matrix}, in, true);
    TestDevice one(GetParam(), dtype, 1);
    for (const int rows : {1, 2, 5, 12}) {
      const std::vector<float> last(in.end() - rows * kInputs, in.end());
      EXPECT_EQ(Multiply(one, {weights.matrix}, last, true),
                std::vector<float>(all.end() - rows * kOutputs, all.end()))
          << rows << " rows of " << NameOf(dtype);
    }
  }
}

// The CPU codes bf16 weights in fewer bits. These have what no code covers,
// here and there in the first panel, and everywhere in the last.
Weights AwkwardWeights(int outputs, int inputs) {
  Weights weights(outputs, inputs, DType::kBf16);
  constexpr float kOdd[] = {0, -0.0F, 0x1p-100F, -0x1p-30F, 0x1p20F, -3e38F};
  std::minstd_rand engine(1);
  for (int i = 0; i < outputs * inputs; ++i) {
    const int row = i / inputs;
    if (row >= 64 || (row < 32 && engine() % 400 == 0)) {
      StoreElement(kOdd[engine() % std::size(kOdd)], weights.bytes.data(),
                   DType::kBf16, i);
    }
  }
  return weights;
}

TEST_P(MatmulTest, LosesNoBitOfAnyWeight) {
  constexpr int kOutputs = 70;
  constexpr int kInputs = 96;
  const Weights weights = AwkwardWeights(kOutputs, kInputs);
  std::vector<float> identity(kInputs * kInputs);
  std::vector<float> transposed(kInputs * kOutputs);
  for (int k = 0; k < kInputs; ++k) {
    identity[k * kInputs + k] = 1;
    for (int row = 0; row < kOutputs; ++row) {
      transposed[k * kOutputs + row] =
          LoadElement(weights.bytes.data(), DType::kBf16, row * kInputs + k);
    }
  }
  for (const DType product : GetParam().product_dtypes) {
    if (HeldType(GetParam(), product) == DType::kF16) continue;
    TestDevice device(GetParam(), product);
    EXPECT_EQ(Multiply(device, {weights.matrix}, identity, false), transposed);
    for (int k = 0; k < kInputs; k += 5) {
      const auto row = [k](const std::vector<float>& matrix, int cols) {
        return std::vector<float>(&matrix[k * cols], &matrix[k * cols] + cols);
      };
      EXPECT_EQ(
          Multiply(device, {weights.matrix}, row(identity, kInputs), false),
          row(transposed, kOutputs));
    }
  }
}

TEST(CpuPackingTest, Bf16WeightsTakeAboutTwelveBits) {
  constexpr int kOutputs = 1000;  // Several batches of panels.
  constexpr int kInputs = 1024;
  std::minstd_rand engine(1);
  std::normal_distribution<float> normal(0, 0.02F);
  std::vector<float> values(kOutputs * kInputs);
  for (float& value : values) value = RoundTo(DType::kBf16, normal(engine));
  const std::vector<char> bytes = TestDevice::Encode(values, DType::kBf16);
  const HostMatrix matrix = {bytes.data(), DType::kBf16, kOutputs, kInputs,
                             kInputs};
  const auto backend = MakeCpuBackend({.threads = 2});
  ASSERT_OK_AND_ASSIGN(const auto packed, backend->Pack({&matrix, 1}));
  // The next matrix takes the room that this one did not need.
  ASSERT_OK_AND_ASSIGN(const auto next, backend->Pack({&matrix, 1}));
  EXPECT_EQ(next.data.get(), packed.data.get() + packed.bytes);
  EXPECT_LT(8.0 * packed.bytes / values.size(), 12.6);

  std::vector<int32_t> ids(kOutputs);
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<float> out(values.size());
  backend->Embed({&packed,
                  0,
                  ids.data(),
                  {out.data(), DType::kF32, kOutputs, kInputs, kInputs}});
  EXPECT_TRUE(out == values);
}

TEST_P(MatmulTest, ANanInputSpoilsItsOwnRowOnly) {
  for (const DType dtype : GetParam().product_dtypes) {
    TestDevice device(GetParam(), dtype);
    std::vector<float> in = RandomValues(2 * 40, 5);
    in[40] = std::bit_cast<float>(0xFFFFFFFF);
    const std::vector<float> out =
        Multiply(device, {Weights(1, 40, dtype).matrix}, in, false);
    EXPECT_TRUE(std::isfinite(out[0]));
    EXPECT_TRUE(std::isnan(out[1]));
  }
}

TEST_P(MatmulTest, EmbedsItsShardOfTheTableAndZerosForTheRest) {
  const std::vector<int32_t> ids = {99, 100, 133, 144, 145, 0};
  const DType held = HeldType(GetParam(), GetParam().product_dtypes.front());
  TestDevice device(GetParam());
  for (const DType stored : kDTypes) {
    for (const int width : {71, 1100}) {
      const Weights weights(45, width, stored);
      std::vector<float> expected(ids.size() * width);
      for (size_t i = 0; i < expected.size(); ++i) {
        const int row = ids[i / width] - 100;
        if (row < 0 || row >= 45) continue;
        expected[i] = RoundTo(held, LoadElement(weights.bytes.data(), stored,
                                                row * width + i % width));
      }
      ASSERT_OK_AND_ASSIGN(const auto table,
                           device->Pack({&weights.matrix, 1}));
      const MatrixView out =
          device.PutMatrix(RandomValues(6 * width, 6), width);
      device->Embed({&table, 100, device.Put(ids), out});
      EXPECT_EQ(device.GetMatrix(out), expected);
    }
  }
}

}  // namespace
}  // namespace quire::kernels
