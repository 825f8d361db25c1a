#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "kernels/cpu/matmul/int8_layout.h"
#include "tests/support/backend_test.h"

namespace quire::kernels {
namespace {

using Values = std::vector<float>;

BackendKind Int8Kind(SimdTarget target, Int8Products products) {
  return {fmt::format("{}{}", NameOf(target),
                      products == Int8Products::kVnni ? "_vnni" : ""),
          [=](DType dtype, int threads) {
            return MakeCpuBackend({target, threads, dtype, products});
          }};
}

// Every way that this processor has. The last is portable.
std::vector<BackendKind> Int8Kinds() {
  std::vector<BackendKind> kinds;
  for (const SimdTarget target : SupportedSimdTargets()) {
    if (target == SimdTarget::kAvx512Bf16) continue;  // It is kAvx512 here.
    if (FastestInt8Products(target) == Int8Products::kVnni) {
      kinds.push_back(Int8Kind(target, Int8Products::kVnni));
    }
    kinds.push_back(Int8Kind(target, Int8Products::kPlain));
  }
  return kinds;
}

HostMatrix MatrixOf(const Values& values, int cols) {
  return {values.data(), DType::kF32, static_cast<int>(values.size() / cols),
          cols, cols};
}

Values Product(TestDevice& device, const std::vector<HostMatrix>& parts,
               const Values& in, const Values& bias = {}) {
  const PackedMatrix weights = device->Pack(parts).value();
  const MatrixView x = device.PutMatrix(in, weights.cols);
  // Its last column must not change.
  const MatrixView wider = device.PutMatrix(
      Values(x.rows * (weights.rows + 1), 7), weights.rows + 1);
  const MatrixView out = wider.Cols(0, weights.rows);
  device->Matmul({x, &weights, bias.empty() ? nullptr : device.Put(bias), out});
  EXPECT_EQ(device.GetMatrix(wider.Cols(weights.rows, 1)), Values(x.rows, 7));
  return device.GetMatrix(out);
}

Values ExactProduct(const HostMatrix& weights, const Values& in) {
  TestDevice reference(ReferenceKind());
  return Product(reference, {weights}, in);
}

// The root mean square of the error, over that of `exact`.
double RelativeError(const Values& actual, const Values& exact) {
  EXPECT_EQ(actual.size(), exact.size());
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    error += std::pow(actual.at(i) - exact[i], 2);
    size += std::pow(exact[i], 2);
  }
  return std::sqrt(error / size);
}

// Every type holds these, and sums of them are exact in any order.
Values Sixtyfourths(int count, uint32_t seed) {
  Values values = RandomValues(count, seed);
  for (float& value : values) value = std::round(value * 64) / 64;
  return values;
}

// docs/internals/cpu-kernels.md, in plain code.
struct PlainGroup {
  PlainGroup(const float* row, int count, bool is_weight) {
    float rotated[128] = {};
    for (unsigned k = 0; k < std::min(128U, static_cast<unsigned>(count));
         ++k) {
      const float value = row[k] * int8::BlockSign(k % 64);
      for (unsigned i = 0; i < 64; ++i) {
        rotated[k / 64 * 64 + i] += std::popcount(i & k) % 2 ? -value : value;
      }
    }
    float largest = 0;
    for (const float each : rotated)
      largest = std::max(largest, std::abs(each));
    scale = largest * (1.0F / 127);
    if (is_weight) {
      const uint16_t nearest = FloatToBf16(scale);
      scale = Bf16ToFloat(nearest + (Bf16ToFloat(nearest) < scale));
    }
    for (int i = 0; i < 128 && scale > 0; ++i) {
      codes[i] = std::lrint(rotated[i] * (1 / scale));
    }
  }

  float scale;
  int codes[128] = {};
};

Values PlainProduct(const Values& weights, const Values& in, int cols) {
  const size_t outputs = weights.size() / cols;
  Values out(in.size() / cols * outputs);
  for (int k = 0; k < cols; k += 128) {
    std::vector<PlainGroup> ws;
    ws.reserve(outputs);
    for (size_t c = 0; c < outputs; ++c) {
      ws.emplace_back(&weights[c * cols + k], cols - k, true);
    }
    for (size_t r = 0; r < in.size() / cols; ++r) {
      const PlainGroup x(&in[r * cols + k], cols - k, false);
      float* total = &out[r * outputs];
      for (const PlainGroup& w : ws) {
        const int sum = std::inner_product(x.codes, x.codes + 128, w.codes, 0);
        *total =
            std::fma(static_cast<float>(sum), w.scale / 64 * x.scale, *total);
        ++total;
      }
    }
  }
  return out;
}

class Int8Test : public BackendTest {
 protected:
  TestDevice device_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Dots, Int8Test, testing::ValuesIn(Int8Kinds()),
                         testing::PrintToStringParamName());

TEST_P(Int8Test, HasThePlainReferencesBitsAtEveryWidthAndTileHeight) {
  for (const int cols : {1, 64, 71, 128, 150, 300}) {
    const Values weights = Sixtyfourths(45 * cols, 1);
    const Values in = Sixtyfourths(19 * cols, 2);
    const Values expected = PlainProduct(weights, in, cols);
    for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 19}) {
      EXPECT_EQ(Product(device_, {MatrixOf(weights, cols)},
                        Values(in.begin(), in.begin() + rows * cols)),
                Values(expected.begin(), expected.begin() + rows * 45))
          << rows << " x " << cols;
    }
  }
}

TEST_P(Int8Test, IsNearTheExactProductAndHasThePortableBits) {
  const Values weights = RandomValues(64 * 333, 1);
  const Values in = RandomValues(9 * 333, 2);
  const HostMatrix matrix = MatrixOf(weights, 333);
  const Values out = Product(device_, {matrix}, in);
  EXPECT_LT(RelativeError(out, ExactProduct(matrix, in)), 0.012);
  TestDevice portable(Int8Kinds().back());
  EXPECT_EQ(out, Product(portable, {matrix}, in));
}

TEST_P(Int8Test, ARowsBitsDependOnNeitherItsBlockOfRowsNorTheThreads) {
  constexpr int kCols = 4096;
  constexpr int kRows = 150;  // Too many for one block.
  const Values weights = RandomValues(3 * kCols, 1);
  const Values in = RandomValues(kRows * kCols, 2);
  TestDevice threaded(GetParam(), DType::kF32, 3);
  const Values all = Product(threaded, {MatrixOf(weights, kCols)}, in);
  for (const int row : {0, 74, 75, kRows - 1}) {
    const auto first = in.begin() + row * kCols;
    EXPECT_EQ(Product(device_, {MatrixOf(weights, kCols)},
                      Values(first, first + kCols)),
              Values(all.begin() + row * 3, all.begin() + row * 3 + 3));
  }
}

TEST_P(Int8Test, StacksSlicesAndTransposesOfEveryTypeAndAddsTheBias) {
  constexpr int kSide = 140;
  constexpr int kCols = 130;
  const Values source = Sixtyfourths(kSide * kSide, 1);
  const Values in = Sixtyfourths(3 * kCols, 2);
  const Values bias = RandomValues(70, 3);
  Values stacked;
  for (int i = 0; i < 70 * kCols; ++i) {
    const int row = i / kCols;
    const int k = i % kCols;
    stacked.push_back(
        source[3 + (row < 20 ? row * kSide + k : k * kSide + row - 20)]);
  }
  Values expected = PlainProduct(stacked, in, kCols);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] += bias[i % 70];

  for (const DType dtype : {DType::kF32, DType::kF16, DType::kBf16}) {
    const std::vector<char> bytes = TestDevice::Encode(source, dtype);
    const char* odd = bytes.data() + 3 * SizeOf(dtype);
    EXPECT_EQ(Product(device_,
                      {{odd, dtype, 20, kCols, kSide, 1},
                       {odd, dtype, 50, kCols, 1, kSide}},
                      in, bias),
              expected)
        << NameOf(dtype);
  }
}

// A block's first element alone rotates into equal, and so extreme, codes.
TEST_P(Int8Test, TheLargestCodesDoNotSaturate) {
  Values spikes(2 * 128);
  spikes[0] = spikes[64] = 1;
  spikes[128] = spikes[192] = -1;
  EXPECT_TRUE(AllNear(Product(device_, {MatrixOf(spikes, 128)}, spikes),
                      {2, -2, -2, 2}, 0.015));
}

// Were it not rotated, the outlier's neighbours would all round to zero.
TEST_P(Int8Test, AnOutlierDoesNotDrownItsGroup) {
  Values in = RandomValues(8 * 128, 1);
  for (int row = 0; row < 8; ++row) in[row * 128 + 5] = 260;
  Values identity(128 * 128);
  for (int i = 0; i < 128; ++i) identity[i * 129] = i == 5 ? 0 : 1;
  const HostMatrix matrix = MatrixOf(identity, 128);
  EXPECT_LT(
      RelativeError(Product(device_, {matrix}, in), ExactProduct(matrix, in)),
      0.4);
}

TEST_P(Int8Test, ZerosGiveZerosAndWhatIsNotFiniteSpoilsOnlyItsOwnOutputs) {
  constexpr int kCols = 200;
  constexpr int kSide = 6;
  Values values = RandomValues(kSide * kCols, 1);
  std::fill_n(values.begin(), kCols, 0);
  std::fill_n(values.begin() + kCols, kCols, 1e-42F);
  values[2 * kCols + 199] = std::numeric_limits<float>::quiet_NaN();
  values[3 * kCols] = -std::numeric_limits<float>::infinity();
  const Values out = Product(device_, {MatrixOf(values, kCols)}, values);
  for (int i = 0; i < kSide * kSide; ++i) {
    const int row = i / kSide;
    const int col = i % kSide;
    const bool spoilt = row / 2 == 1 || col / 2 == 1;
    EXPECT_EQ(std::isnan(out[i]), spoilt) << row << ", " << col;
    EXPECT_EQ(out[i] == 0, !spoilt && (row < 2 || col < 2));
  }
}

TEST_P(Int8Test, EmbedsFromTheCodes) {
  constexpr int kCols = 150;
  const Values values = RandomValues(40 * kCols, 1);
  const HostMatrix matrix = MatrixOf(values, kCols);
  const PackedMatrix table = device_->Pack({&matrix, 1}).value();
  const MatrixView out = device_.PutMatrix(Values(42 * kCols, 7), kCols);
  std::vector<int32_t> ids(42);
  std::iota(ids.begin(), ids.end(), 99);
  device_->Embed({&table, 100, device_.Put(ids), out});
  EXPECT_LT(RelativeError(device_.GetMatrix(out.Rows(1, 40)), values), 0.008);
  EXPECT_EQ(device_.GetMatrix(out.Rows(0, 1)), Values(kCols));
  EXPECT_EQ(device_.GetMatrix(out.Rows(41, 1)), Values(kCols));
}

TEST_P(Int8Test, TakesAByteAWeightUnlessToldToKeepTheWidth) {
  const Values weights = RandomValues(32 * 256, 1);
  const Values in = RandomValues(256, 2);
  HostMatrix matrix = MatrixOf(weights, 256);
  EXPECT_EQ(device_->Pack({&matrix, 1})->bytes, 32 * (256 + 2 * 2));
  matrix.keep_width = true;
  EXPECT_TRUE(
      AllNear(Product(device_, {matrix}, in), ExactProduct(matrix, in), 1e-5));
}

}  // namespace
}  // namespace quire::kernels
