// The CUDA back end's own product, alone and with all that it fuses, against
// the reference's operations one by one.

#include <cmath>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "tests/gpu_emulator/driver/counters.h"
#include "tests/kernels/rounding_error.h"
#include "tests/support/backend_test.h"

namespace quire::kernels {
namespace {

using emulator::LaunchCounters;

// The least and the most of each tiling, and one for cuBLAS.
constexpr int kTokenCounts[] = {1, 8, 9, 16, 17};

// They are exact in both types, and keep sums near 1.
PackedMatrix NewWeights(TestDevice& device, int outputs, int inputs) {
  std::vector<float> values = RandomValues(int64_t{outputs} * inputs, outputs,
                                           2 / std::sqrt(1.0F * inputs));
  for (float& value : values) {
    value = RoundTo(DType::kF16, RoundTo(DType::kBf16, value));
  }
  const HostMatrix matrix = {values.data(), DType::kF32, outputs, inputs,
                             inputs};
  return device->Pack({&matrix, 1}).value();
}

// A matrix that ends each row of a wider one, whatever the number of `rows`.
MatrixView NewMatrix(TestDevice& device, int rows, int cols, DType dtype,
                     float scale = 1) {
  constexpr int kSpare = 8;
  return device
      .PutMatrix(RandomValues(int64_t{rows} * (cols + kSpare), cols, scale),
                 cols + kSpare, dtype)
      .Cols(kSpare, cols);
}

struct Chain {
  enum Ending { kNothing, kActivation, kGate, kRopeStore };
  static constexpr int kQHeads = 3;
  static constexpr int kKvHeads = 2;
  static constexpr int kBlockSize = 5;
  static constexpr int kBlocks = 14;

  int outputs() const {
    if (ending == kRopeStore) return (kQHeads + 2 * kKvHeads) * head_dim;
    return ending == kGate ? 2 * width : width;
  }

  int tokens = 3;
  Ending ending = kGate;
  int inputs = 40;
  int hidden = 136;
  int width = 43;
  bool has_delta_product = true;
  bool biased = true;
  NormKind norm = NormKind::kRms;
  float residual_scale = 4;
  ActivationKind activation = ActivationKind::kSilu;
  int head_dim = 24;
  int rotary_dim = head_dim;
  bool head_norms = false;
  bool fp8 = false;
  float k_scale = 1;
};

struct Results {
  std::vector<float> residual;
  std::vector<float> out;
  std::vector<float> cache;  // All of it, so that a stray store shows.
  uint64_t saturated = 0;
};

// Slots run backwards, and every seventh token is padding.
RopeStoreParams NewRopeStore(TestDevice& device, const Chain& test,
                             const MatrixView& qkv, const MatrixView& pool) {
  const int q_width = Chain::kQHeads * test.head_dim;
  const int kv_width = Chain::kKvHeads * test.head_dim;
  std::vector<int64_t> slots(test.tokens);
  for (int i = 0; i < test.tokens; ++i) {
    slots[i] = i % 7 == 2 ? -1 : Chain::kBlocks * Chain::kBlockSize - 1 - i;
  }
  const float* const norm =
      test.head_norms ? device.Put(RandomValues(test.head_dim, 4)) : nullptr;
  RopeStoreParams params = {
      .q = qkv.Cols(0, q_width),
      .k = qkv.Cols(q_width, kv_width),
      .v = qkv.Cols(q_width + kv_width, kv_width),
      .q_norm = norm,
      .k_norm = norm,
      .cache = {.keys = pool.Rows(0, 1).data,
                .values = pool.Rows(1, 1).data,
                .shape = {pool.dtype, Chain::kBlockSize, Chain::kKvHeads,
                          test.head_dim},
                .block_stride = int64_t{Chain::kBlockSize} * kv_width,
                .token_stride = test.head_dim,
                .head_stride = int64_t{Chain::kBlockSize} * test.head_dim,
                .k_scale = test.k_scale,
                .v_scale = test.fp8 ? 2.0F : 1},
      .cache_slots = device.Put(slots),
      .saturated = device.Put<uint64_t>({0})};
  if (test.rotary_dim > 0) {
    params.rotations =
        NewMatrix(device, test.tokens, test.rotary_dim, DType::kF32);
  }
  return params;
}

Results RunChain(TestDevice& device, const Chain& test, DType kv_dtype) {
  const DType activation = device->activation_dtype();
  const auto matrix = [&](int cols, DType dtype, float scale = 1) {
    return NewMatrix(device, test.tokens, cols, dtype, scale);
  };
  const auto bias = [&](int count) {
    return test.biased ? device.Put(RandomValues(count, 2)) : nullptr;
  };
  const PackedMatrix first = NewWeights(device, test.hidden, test.inputs);
  const PackedMatrix second = NewWeights(device, test.outputs(), test.hidden);
  const AddNormParams norm = {
      .residual = matrix(test.hidden, DType::kF32, test.residual_scale),
      .delta = matrix(test.hidden, DType::kF32),
      .kind = test.norm,
      .epsilon = 0.5F,
      .weight = device.Put(RandomValues(test.hidden, 3)),
      .bias = test.norm == NormKind::kLayer ? bias(test.hidden) : nullptr,
      .out = matrix(test.hidden, activation)};
  MatrixView out = matrix(test.outputs(), activation);
  MatmulChainParams chain = {
      .norm = norm, .matmul = {{norm.out, &second, bias(second.rows), out}}};
  if (test.has_delta_product) {
    chain.delta = {matrix(test.inputs, activation), &first, bias(first.rows),
                   norm.delta};
  }

  const int pool_elements =
      Chain::kBlocks * Chain::kBlockSize * Chain::kKvHeads * test.head_dim;
  const MatrixView pool =
      device.PutMatrix(std::vector<float>(2 * pool_elements, 7), pool_elements,
                       test.fp8 ? DType::kFp8 : kv_dtype);
  if (test.ending == Chain::kRopeStore) {
    chain.rope_store = NewRopeStore(device, test, out, pool);
    out = chain.rope_store->q;
  } else if (test.ending != Chain::kNothing) {
    const MatrixView up = test.ending == Chain::kGate
                              ? out.Cols(test.width, test.width)
                              : MatrixView{};
    out = out.Cols(0, test.width);
    chain.activation = {test.activation, out, up, out};
  }
  device->MatmulChain(chain);
  return {device.GetMatrix(norm.residual), device.GetMatrix(out),
          device.GetMatrix(pool),
          chain.rope_store ? device.Get(chain.rope_store->saturated, 1)[0] : 0};
}

class DenseGemmTest : public BackendTest {
 protected:
  static std::vector<float> Multiply(TestDevice& on, int tokens, int outputs,
                                     int inputs) {
    const PackedMatrix weights = NewWeights(on, outputs, inputs);
    const MatrixView out = NewMatrix(on, tokens, outputs, DType::kF32);
    on->Matmul({.in = NewMatrix(on, tokens, inputs, on->activation_dtype()),
                .weights = &weights,
                .out = out});
    return on.GetMatrix(out);
  }

  void ExpectTheReferences(const Chain& test) {
    SCOPED_TRACE(
        fmt::format("{} tokens, ending {}", test.tokens, int{test.ending}));
    const Results actual = RunChain(device, test, dtype);
    const Results expected = RunChain(reference, test, dtype);
    // The normed rows are rounded, and then up to two factors and the result.
    const float tolerance = 8 * RoundingError(dtype);
    EXPECT_TRUE(AllNear(actual.residual, expected.residual, 1e-5));
    EXPECT_TRUE(AllNear(actual.out, expected.out, tolerance));
    // FP8 may go to the next number, an eighth further.
    EXPECT_TRUE(
        AllNear(actual.cache, expected.cache, test.fp8 ? 0.125F : tolerance));
  }

  const DType dtype = GetParam().product_dtypes.front();
  TestDevice device{GetParam()};
  TestDevice reference{ReferenceKind(), dtype};
};

INSTANTIATE_TEST_SUITE_P(Cuda, DenseGemmTest,
                         testing::Values(CudaKind(DType::kBf16),
                                         CudaKind(DType::kF16)),
                         testing::PrintToStringParamName());

TEST_P(DenseGemmTest, MatchesTheReferenceInEveryTiling) {
  for (const int tokens : kTokenCounts) {
    // Less than a stage; and each stage twice, with a ragged end.
    for (const auto& [outputs, inputs] : {std::pair{1, 8}, {139, 2600}}) {
      EXPECT_TRUE(AllNear(Multiply(device, tokens, outputs, inputs),
                          Multiply(reference, tokens, outputs, inputs), 2e-5))
          << tokens << " x " << outputs << " x " << inputs;
    }
  }
}

TEST_P(DenseGemmTest, FusesEveryEndingInEveryTiling) {
  for (const int tokens : kTokenCounts) {
    for (const auto ending : {Chain::kNothing, Chain::kActivation, Chain::kGate,
                              Chain::kRopeStore}) {
      ExpectTheReferences({.tokens = tokens, .ending = ending});
    }
  }
}

TEST_P(DenseGemmTest, ServesEveryKindOfChain) {
  for (const Chain& test : std::vector<Chain>{
           {.inputs = 41},  // Not whole chunks, so cuBLAS takes a product.
           {.hidden = 137},
           {.inputs = 8, .hidden = 4136, .width = 8},  // Many parts of a norm.
           {.has_delta_product = false},
           {.biased = false},
           {.norm = NormKind::kLayer},
           {.residual_scale = 1e6F},  // Beyond f16, until it is normed.
           {.ending = Chain::kActivation,
           .activation = ActivationKind::kGeluTanh},
           {.ending = Chain::kRopeStore, .head_dim = 128},
           {.ending = Chain::kRopeStore, .rotary_dim = 0},
           {.ending = Chain::kRopeStore, .rotary_dim = 16},
           {.ending = Chain::kRopeStore, .head_norms = true},
           {.ending = Chain::kRopeStore, .fp8 = true, .k_scale = 0.5F}}) {
    ExpectTheReferences(test);
  }
}

TEST_P(DenseGemmTest, CountsKeysBeyondTheRangeOfFp8) {
  const Chain test = {
      .ending = Chain::kRopeStore, .fp8 = true, .k_scale = 1e-9F};
  // One of the three tokens is padding.
  EXPECT_EQ(RunChain(device, test, dtype).saturated,
            2 * Chain::kKvHeads * test.head_dim);
}

TEST_P(DenseGemmTest, ARowHasTheSameBitsInAnyBatchThatItServes) {
  Chain test = {.tokens = 5, .inputs = 1000, .hidden = 520};
  const Results few = RunChain(device, test, dtype);
  for (const int tokens : {8, 16}) {
    test.tokens = tokens;
    Results many = RunChain(device, test, dtype);
    many.residual.resize(few.residual.size());
    many.out.resize(few.out.size());
    EXPECT_EQ(many.residual, few.residual) << tokens;
    EXPECT_EQ(many.out, few.out) << tokens;
  }
}

// Register spills are an error of the build.
class DenseGemmCostTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(emulator::TakeLaunchCounters()) << "this needs the emulator";
  }

  // The launches of a chain, but for those that pack its weights.
  static std::vector<LaunchCounters> Measure(const Chain& test) {
    TestDevice device(CudaKind(DType::kBf16));
    emulator::TakeLaunchCounters();
    RunChain(device, test, DType::kBf16);
    std::vector<LaunchCounters> launches = *emulator::TakeLaunchCounters();
    std::erase_if(launches, [](const LaunchCounters& launch) {
      return launch.kernel.find("ConvertKernel") != std::string::npos;
    });
    return launches;
  }
};

TEST_F(DenseGemmCostTest, AChainIsTwoLaunchesWithNoBankConflicts) {
  for (const int tokens : {1, 16}) {
    for (const auto ending : {Chain::kGate, Chain::kRopeStore}) {
      const auto launches = Measure({.tokens = tokens, .ending = ending});
      EXPECT_EQ(launches.size(), 2);
      for (const LaunchCounters& launch : launches) {
        EXPECT_GT(launch.total.shared_passes, 500) << launch.kernel;
        EXPECT_EQ(launch.total.bank_conflicts, 0) << launch.kernel;
      }
    }
  }
}

// The counters know of no cache, and every tile, of 32 rows, loads all
// the inputs. Those of the first token must fit within the bound.
TEST_F(DenseGemmCostTest, LoadsItsWeightsOnce) {
  for (const int tokens : {1, 8, 16}) {
    const Chain test = {
        .tokens = tokens, .inputs = 512, .hidden = 512, .width = 128};
    const double weights =
        test.hidden * (test.inputs + test.outputs()) * sizeof(uint16_t);
    double loaded = 0;
    for (const LaunchCounters& launch : Measure(test)) {
      loaded += launch.total.global_bytes_loaded;
    }
    EXPECT_GE(loaded / weights, 1);
    EXPECT_LE(loaded / weights, 1 + 0.05 * tokens) << tokens << " tokens";
    RecordProperty(fmt::format("loaded_by_{}_tokens", tokens),
                   fmt::format("{:.3f}", loaded / weights));
  }
}

TEST_F(DenseGemmCostTest, ASwitchLeavesEveryProductToCublas) {
  setenv("QUIRE_CUDA_FUSED_PRODUCT", "0", 1);
  const auto launches = Measure({.biased = false});
  unsetenv("QUIRE_CUDA_FUSED_PRODUCT");
  ASSERT_EQ(launches.size(), 2);
  EXPECT_THAT(launches[0].kernel, testing::HasSubstr("AddNormKernel"));
  EXPECT_THAT(launches[1].kernel, testing::HasSubstr("ActivationKernel"));
}

}  // namespace
}  // namespace quire::kernels
