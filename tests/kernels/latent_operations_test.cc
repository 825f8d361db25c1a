// The operations on either side of attention over a latent cache.

#include <vector>

#include "tests/kernels/rounding_error.h"
#include "tests/support/backend_test.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

constexpr int kRows = 19;
constexpr int kHeads = 3;

class LatentOperationsTest : public BackendTest {
 protected:
  // Values that the device under test and the reference both hold exactly.
  std::vector<float> Exact(int64_t count, uint32_t seed) {
    std::vector<float> values = RandomValues(count, seed);
    for (float& value : values) value = RoundTo(dtype_, value);
    return values;
  }

  TestDevice device_{GetParam()};
  const DType dtype_ = device_->activation_dtype();
};
QUIRE_TEST_EVERY_BACKEND(LatentOperationsTest);

struct HeadShape {
  int outputs = 0;
  int inputs = 0;
  int spare = 0;  // Columns of each head that the product leaves alone.
  bool transposed = false;
};

TEST_P(LatentOperationsTest, HeadMatmulGivesEachHeadItsOwnWeights) {
  for (const auto& [outputs, inputs, spare, transposed] :
       {HeadShape{512, 128, 64, true}, HeadShape{128, 512},
        HeadShape{13, 21, 3}}) {
    const std::vector<float> values = Exact(kHeads * outputs * inputs, 1);
    std::vector<HostMatrix> heads;
    heads.reserve(kHeads);
    for (int head = 0; head < kHeads; ++head) {
      heads.push_back({&values[head * outputs * inputs], DType::kF32, outputs,
                       inputs, transposed ? 1 : inputs,
                       transposed ? outputs : 1});
    }
    const int in_width = inputs + spare;
    const int out_width = outputs + spare;
    const std::vector<float> in = Exact(kRows * kHeads * in_width, 2);
    std::vector<float> expected(kRows * kHeads * out_width, 7);
    const MatrixView out = device_.PutActivations(expected, kHeads * out_width);
    for (int i = 0; i < kRows * kHeads; ++i) {
      const HostMatrix& head = heads[i % kHeads];
      for (int col = 0; col < outputs; ++col) {
        double sum = 0;
        for (int k = 0; k < inputs; ++k) {
          sum += double{in[i * in_width + k]} *
                 LoadElement(head.data, head.dtype,
                             col * head.row_stride + k * head.col_stride);
        }
        expected[i * out_width + col] = sum;
      }
    }
    ASSERT_OK_AND_ASSIGN(const PackedBatch weights,
                         device_->PackBatch(heads, kHeads));
    device_->HeadMatmul(
        {device_.PutActivations(in, kHeads * in_width), &weights, out});
    EXPECT_TRUE(
        AllNear(device_.GetMatrix(out), expected, 3e-5 + RoundingError(dtype_)))
        << outputs;
  }
}

TEST(ReferenceLatentStoreTest, NormsTheRowAndTurnsNeighbours) {
  TestDevice device(ReferenceKind());
  const MatrixView q = device.PutMatrix({7, 7, 0, 0, 0, 0}, 6);
  const MatrixView stored = device.PutMatrix(std::vector<float>(6), 6);
  device->LatentStore(
      {.projected_q = device.PutMatrix({9, 1, 2, 3, 4}, 5),
       .q = q,
       .k = device.PutMatrix({3, -3, 5, 6, 7, 8}, 6),
       .latent_norm = device.Put<float>({2, 10}),
       // A quarter turn for the first pair, and a half for the second.
       .rotations = device.PutMatrix({0, -1, 1, 0}, 4),
       .cache = device->ViewKvCache({DType::kF32, 1, 1, 6, 2}, stored.data, 24),
       .cache_slots = device.Put<int64_t>({0})});
  EXPECT_EQ(device.GetMatrix(q), (std::vector<float>{7, 7, -2, 1, -3, -4}));
  EXPECT_EQ(device.GetMatrix(stored),
            (std::vector<float>{2, -10, -6, 5, -7, -8}));
}

// The cache is strided, so that its bytes can be compared.
TEST_P(LatentOperationsTest, LatentStoreWritesItsSlotsAndNothingElse) {
  constexpr int kBlockSize = 5;
  constexpr int kSlots = 30;
  std::vector<int64_t> slots(kRows);
  for (int row = 0; row < kRows; ++row) slots[row] = row * 7 % kSlots;
  slots[3] = -1;

  for (const DType kv_dtype : {dtype_, DType::kFp8}) {
    for (const KvShape& shape : {KvShape{kv_dtype, kBlockSize, 1, 576, 512},
                                 KvShape{kv_dtype, kBlockSize, 1, 51, 45}}) {
      const int rotary = shape.rotary_key_dim();
      const int projected = kHeads * (11 + rotary);
      const int q_cols = kHeads * shape.head_dim;
      const float scale = kv_dtype == DType::kFp8 ? 0.03F : 1;
      const auto run = [&](TestDevice& device) {
        const auto filled = [&](int cols) {
          return device.PutMatrix(RandomValues(kSlots * cols, 1), cols,
                                  kv_dtype);
        };
        const MatrixView latents = filled(shape.latent_dim);
        const MatrixView keys = filled(rotary);
        const int fused_cols = shape.head_dim + projected;
        const MatrixView fused =
            device.PutActivations(Exact(kRows * fused_cols, 2), fused_cols);
        const MatrixView q =
            device.PutActivations(Exact(kRows * q_cols, 3), q_cols);
        device->LatentStore(
            {.projected_q = fused.Cols(shape.head_dim, projected),
             .q = q,
             .k = fused.Cols(0, shape.head_dim),
             .latent_norm = device.Put(RandomValues(shape.latent_dim, 4)),
             .norm_epsilon = 0.01,
             .rotations =
                 device.PutMatrix(RandomValues(kRows * rotary, 5), rotary),
             .cache = {.keys = latents.data,
                       .values = latents.data,
                       .shape = shape,
                       .block_stride = kBlockSize * shape.latent_dim,
                       .token_stride = shape.latent_dim,
                       .rotary_keys = keys.data,
                       .rotary_block_stride = kBlockSize * rotary,
                       .rotary_token_stride = rotary,
                       .k_scale = scale,
                       .v_scale = scale},
             .cache_slots = device.Put(slots)});
        return std::vector{device.GetMatrix(q), device.GetMatrix(latents),
                           device.GetMatrix(keys)};
      };
      TestDevice reference(ReferenceKind());
      const auto actual = run(device_);
      const auto expected = run(reference);
      for (int i = 0; i < 3; ++i) {
        // A key near a tie may round the other way.
        const float step = i > 0 && kv_dtype == DType::kFp8
                               ? 0x1p-3F
                               : 2 * RoundingError(dtype_);
        EXPECT_TRUE(AllNear(actual[i], expected[i], 2e-6F + step))
            << NameOf(kv_dtype) << ", " << shape.head_dim << ", " << i;
      }
    }
  }
}

}  // namespace
}  // namespace quire::kernels
