#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "tests/kernels/rounding_error.h"
#include "tests/support/backend_test.h"

namespace quire::kernels {
namespace {

constexpr int kRows = 19;

std::vector<float> Join(std::vector<float> a, const std::vector<float>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// A view with `margin` other columns on each side, which must not change.
struct Layout {
  int stride() const { return width + 2 * margin; }
  int size() const { return rows * stride(); }
  MatrixView Within(const MatrixView& whole) const {
    return whole.Cols(margin, width);
  }

  int width = 0;
  int margin = 0;
  int rows = kRows;
};

// Aligned for vectors or not, and up to more than a block of threads holds.
constexpr Layout kLayouts[] = {{5},          {64},         {64, 8},
                               {64, 1},      {75},         {203},
                               {4096, 0, 2}, {2101, 0, 2}, {8264, 8, 2}};

class RowOperationsTest : public BackendTest {
 protected:
  // Values that the device under test and the reference both hold exactly.
  std::vector<float> Activations(int64_t count, uint32_t seed,
                                 float scale = 1) {
    std::vector<float> values = RandomValues(count, seed, scale);
    for (float& value : values) {
      value = RoundTo(device_->activation_dtype(), value);
    }
    return values;
  }

  // `run` takes a device and returns the activations that it computed there.
  template <typename Run>
  testing::AssertionResult MatchesReference(Run run, float tolerance = 0) {
    const float usual = 2e-6F + RoundingError(device_->activation_dtype());
    return AllNear(run(device_), run(reference_), std::max(tolerance, usual));
  }

  TestDevice device_{GetParam()};
  TestDevice reference_{ReferenceKind()};
};
QUIRE_TEST_EVERY_BACKEND(RowOperationsTest);

TEST_P(RowOperationsTest, AddNorm) {
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    for (const Layout& layout : kLayouts) {
      for (const bool adds : {false, true}) {
        std::vector<std::vector<float>> residuals;
        const auto run = [&](TestDevice& device) {
          std::vector<float> off_center = RandomValues(layout.size(), 1);
          for (float& value : off_center) value += 0.5F;
          const MatrixView residual =
              device.PutMatrix(off_center, layout.stride());
          const MatrixView out = device.PutActivations(
              Activations(layout.size(), 3), layout.stride());
          AddNormParams params{
              .residual = layout.Within(residual),
              .kind = kind,
              .epsilon = 0.01,
              .weight = device.Put(RandomValues(layout.width, 2)),
              .out = layout.Within(out)};
          if (adds) {
            params.delta = layout.Within(device.PutMatrix(
                RandomValues(layout.size(), 4), layout.stride()));
            params.bias = device.Put(RandomValues(layout.width, 5));
          }
          device->AddNorm(params);
          residuals.push_back(device.GetMatrix(residual));
          return device.GetMatrix(out);
        };
        // The error of a sum in fp32 grows with its length.
        EXPECT_TRUE(MatchesReference(run, 2e-9 * layout.width)) << layout.width;
        EXPECT_TRUE(AllNear(residuals[0], residuals[1], 0)) << layout.width;
      }
    }
  }
}

TEST_P(RowOperationsTest, NormInPlaceInF32) {
  for (const Layout& layout : kLayouts) {
    const auto run = [&](TestDevice& device) {
      const MatrixView rows =
          device.PutMatrix(RandomValues(layout.size(), 1), layout.stride());
      device->AddNorm({.residual = layout.Within(rows),
                       .epsilon = 0.01,
                       .weight = device.Put(RandomValues(layout.width, 2)),
                       .out = layout.Within(rows)});
      return device.GetMatrix(rows);
    };
    TestDevice device(GetParam());
    TestDevice reference(ReferenceKind());
    EXPECT_TRUE(AllNear(run(device), run(reference), 1e-4)) << layout.width;
  }
}

TEST_P(RowOperationsTest, ActivationInPlaceOnHalfOfAFusedProjection) {
  for (const auto kind :
       {ActivationKind::kSilu, ActivationKind::kGelu, ActivationKind::kGeluTanh,
        ActivationKind::kQuickGelu, ActivationKind::kRelu,
        ActivationKind::kReluSquared}) {
    // A square, times the multiplier, must fit f16.
    const float large = kind == ActivationKind::kReluSquared ? 30 : 200;
    for (const Layout& layout : kLayouts) {
      for (const float scale : {4.0F, large}) {
        for (const bool gated : {false, true}) {
          const auto run = [&](TestDevice& device) {
            const int half = layout.stride();
            const MatrixView both = device.PutActivations(
                Activations(2 * layout.size(), 1, scale), 2 * half);
            const MatrixView up = layout.Within(both.Cols(half, half));
            device->Activation({.kind = kind,
                                .in = layout.Within(both),
                                .multiplier = gated ? up : MatrixView(),
                                .out = layout.Within(both)});
            return device.GetMatrix(both);
          };
          EXPECT_TRUE(MatchesReference(run)) << static_cast<int>(kind) << ", "
                                             << layout.width << ", " << scale;
        }
      }
    }
  }
}

TEST_P(RowOperationsTest, SoftCap) {
  for (const Layout& layout : kLayouts) {
    for (const float scale : {2.0F, 60.0F, 1e30F}) {
      const auto run = [&](TestDevice& device) {
        const MatrixView logits = device.PutMatrix(
            RandomValues(layout.size(), 1, scale), layout.stride());
        device->SoftCap({.logits = layout.Within(logits), .cap = 30});
        return device.GetMatrix(logits);
      };
      EXPECT_TRUE(AllNear(run(device_), run(reference_), 1e-5))
          << layout.width << ", " << scale;
    }
  }
}

TEST_P(RowOperationsTest, Rotations) {
  const std::vector<int32_t> positions = {0, 100000, 10000001};
  const std::vector<float> frequencies = {1, 0.25};
  std::vector<float> expected;
  for (const double position : positions) {
    for (const float f : frequencies)
      expected.push_back(2 * std::cos(position * f));
    for (const float f : frequencies)
      expected.push_back(2 * std::sin(position * f));
  }
  const MatrixView out = device_.PutMatrix(std::vector<float>(12), 4);
  device_->Rotations({.positions = device_.Put(positions),
                      .frequencies = device_.Put(frequencies),
                      .scale = 2,
                      .out = out});
  EXPECT_TRUE(AllNear(device_.GetMatrix(out), expected, 1e-6));
}

TEST_P(RowOperationsTest, EachRowRotatesByItsOwnSetOfFrequencies) {
  const MatrixView out = device_.PutMatrix(std::vector<float>(8), 4);
  device_->Rotations(
      {.positions = device_.Put(std::vector<int32_t>{2, 2}),
       .frequencies = device_.Put(std::vector<float>{1, 2, 3, 4}),
       .sets = device_.Put(std::vector<int32_t>{1, 0}),
       .out = out});
  const std::vector<float> expected = {
      std::cos(6.0F), std::cos(8.0F), std::sin(6.0F), std::sin(8.0F),
      std::cos(2.0F), std::cos(4.0F), std::sin(2.0F), std::sin(4.0F)};
  EXPECT_TRUE(AllNear(device_.GetMatrix(out), expected, 1e-6));
}

struct RopeCase {
  int head_dim = 0;
  int rotary_dim = 0;
  bool norms = false;
  int margin = 0;  // Columns before q.
};

constexpr RopeCase kRopeCases[] = {
    {40, 0, true},       {40, 12, false}, {40, 40, true},   {64, 64, false},
    {80, 32, true},      {96, 96, true},  {128, 128, true}, {256, 0, false},
    {256, 256, true, 1}, {250, 2, true}};

// The cache is strided, so that its bytes can be compared. The attention tests
// cover each back end's own order.
TEST_P(RowOperationsTest, RopeStoreWritesItsSlotsAndNothingElse) {
  std::vector<int64_t> slots(kRows);
  for (int row = 0; row < kRows; ++row) slots[row] = row * 7 % 30;
  slots[3] = -1;

  for (const DType dtype : GetParam().kv_dtypes) {
    for (const RopeCase& test : kRopeCases) {
      const int q_cols = 6 * test.head_dim;
      const int kv_cols = 2 * test.head_dim;
      const int cols = test.margin + q_cols + 2 * kv_cols;
      const auto run = [&](TestDevice& device) {
        const MatrixView qkv =
            device.PutActivations(Activations(kRows * cols, 1), cols);
        const MatrixView cache =
            device.PutMatrix(RandomValues(60 * kv_cols, 2), kv_cols, dtype);
        RopeStoreParams params{.q = qkv.Cols(test.margin, q_cols),
                               .k = qkv.Cols(cols - 2 * kv_cols, kv_cols),
                               .v = qkv.Cols(cols - kv_cols, kv_cols),
                               .norm_epsilon = 0.01,
                               .cache = {.keys = cache.data,
                                         .values = cache.Rows(30, 30).data,
                                         .shape = {dtype, 5, 2, test.head_dim},
                                         .block_stride = 5 * kv_cols,
                                         .token_stride = kv_cols,
                                         .head_stride = test.head_dim},
                               .cache_slots = device.Put(slots)};
        if (test.norms) {
          params.q_norm = device.Put(RandomValues(test.head_dim, 3));
          params.k_norm = device.Put(RandomValues(test.head_dim, 4));
        }
        if (test.rotary_dim != 0) {
          params.rotations = device.PutMatrix(
              RandomValues(kRows * test.rotary_dim, 5), test.rotary_dim);
        }
        device->RopeStore(params);
        return Join(device.GetMatrix(params.q), device.GetMatrix(cache));
      };
      // A key near a tie may round the other way.
      EXPECT_TRUE(MatchesReference(run, 2 * RoundingError(dtype)))
          << NameOf(dtype) << ", " << test.head_dim << ", " << test.rotary_dim;
    }
  }
}

// A query, a key and a value of the same elements, which a rotation doubles in
// the first two. The second row is padding.
TEST_P(RowOperationsTest, RopeStoreCountsWhatItsCacheCannotHold) {
  constexpr int kDim = 16;
  const std::vector<float> head = {224, -240, 448, -480, 32768, -49152};
  std::vector<float> rows(2 * 3 * kDim);
  for (int i = 0; i < 2 * 3; ++i)
    std::copy(head.begin(), head.end(), rows.begin() + i * kDim);
  std::vector<float> doubling(2 * kDim);
  std::fill_n(doubling.begin(), kDim / 2, 2);

  for (const DType dtype : GetParam().kv_dtypes) {
    SCOPED_TRACE(NameOf(dtype));
    const MatrixView qkv = device_.PutActivations(rows, 3 * kDim);
    const MatrixView cache =
        device_.PutMatrix(std::vector<float>(2 * kDim), kDim, dtype);
    uint64_t* const saturated = device_.Put(std::vector<uint64_t>{100});
    device_->RopeStore({.q = qkv.Cols(0, kDim),
                        .k = qkv.Cols(kDim, kDim),
                        .v = qkv.Cols(2 * kDim, kDim),
                        .rotations = device_.PutMatrix(doubling, kDim),
                        .cache = {.keys = cache.data,
                                  .values = cache.Rows(1, 1).data,
                                  .shape = {dtype, 1, 1, kDim}},
                        .cache_slots = device_.Put(std::vector<int64_t>{0, -1}),
                        .saturated = saturated});
    const uint64_t count = device_.Get(saturated, 1)[0] - 100;
    const float last_key = device_.GetMatrix(cache)[5];
    if (dtype == DType::kFp8) {
      EXPECT_EQ(count, 5 + 3);
      EXPECT_EQ(last_key, -448);
    } else if (dtype == DType::kF16) {
      EXPECT_EQ(count, 2);
      EXPECT_TRUE(std::isnan(last_key));
    } else {
      EXPECT_EQ(count, 0);
      EXPECT_EQ(last_key, -98304);
    }
  }
}

TEST_P(RowOperationsTest, RopeStoreReachesOffsetsBeyond32Bits) {
  // Only the last block of the cache exists: two keys, then two values.
  constexpr int kDim = 8;
  constexpr int64_t kBlock = 300000000;
  constexpr int64_t kBlockStride = 4 * kDim;
  const DType dtype = GetParam().kv_dtypes.front();
  const MatrixView block =
      device_.PutMatrix(std::vector<float>(kBlockStride), kDim, dtype);
  const auto base = [&](int row) {
    return std::bit_cast<void*>(
        std::bit_cast<uintptr_t>(block.Rows(row, 1).data) -
        kBlock * kBlockStride * SizeOf(dtype));
  };
  const auto filled = [](float value) {
    return std::vector<float>(kDim, value);
  };
  device_->RopeStore({.q = device_.PutActivations(filled(1), kDim),
                      .k = device_.PutActivations(filled(2), kDim),
                      .v = device_.PutActivations(filled(3), kDim),
                      .cache = {.keys = base(0),
                                .values = base(2),
                                .shape = {dtype, 2, 1, kDim},
                                .block_stride = kBlockStride,
                                .token_stride = kDim,
                                .head_stride = kDim},
                      .cache_slots = device_.Put<int64_t>({2 * kBlock + 1})});
  EXPECT_EQ(device_.GetMatrix(block),
            Join(Join(filled(0), filled(2)), Join(filled(0), filled(3))));
}

TEST_P(RowOperationsTest, GatherRows) {
  for (const DType dtype : {DType::kF32, device_->activation_dtype()}) {
    for (const Layout& layout : kLayouts) {
      const int stride = layout.stride();
      const std::vector<int32_t> rows = {layout.rows - 1, 0, layout.rows - 1};
      const std::vector<float> in = Activations(layout.size(), 1);
      std::vector<float> expected(rows.size() * stride, 7);
      const MatrixView out = device_.PutMatrix(expected, stride, dtype);
      for (size_t i = 0; i < rows.size(); ++i) {
        std::copy_n(&in[rows[i] * stride + layout.margin], layout.width,
                    &expected[i * stride + layout.margin]);
      }
      device_->GatherRows(
          {.in = layout.Within(device_.PutMatrix(in, stride, dtype)),
           .rows = device_.Put(rows),
           .out = layout.Within(out)});
      EXPECT_TRUE(AllNear(device_.GetMatrix(out), expected, 0)) << layout.width;
    }
  }
}

}  // namespace
}  // namespace quire::kernels
