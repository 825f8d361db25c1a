// What only the CUDA back end does. Its operations are in the common suite.

#include <cuda_runtime_api.h>

#include <cmath>
#include <vector>

#include "tests/support/backend_test.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

const CudaModule& Cuda() { return *LoadCudaModule().value(); }

class CudaBackendTest : public testing::Test {
 protected:
  TestDevice device{CudaKind(DType::kBf16)};
};

// The rows `ids` of `matrix`, as the device holds them.
std::vector<float> PackedRows(TestDevice& device, const HostMatrix& matrix,
                              const std::vector<int32_t>& ids) {
  const PackedMatrix table = device->Pack({&matrix, 1}).value();
  const MatrixView out = device.PutMatrix(
      std::vector<float>(ids.size() * matrix.cols), matrix.cols);
  device->Embed({&table, 0, device.Put(ids), out});
  return device.GetMatrix(out);
}

TEST_F(CudaBackendTest, DescribesItsDevice) {
  ASSERT_OK_AND_ASSIGN(const auto devices, Cuda().Devices());
  EXPECT_GE(devices[0].architecture, 80);
  EXPECT_GT(devices[0].multiprocessors, 0);
  EXPECT_TRUE(device->Describe().starts_with("cuda:0 (" + devices[0].name));
  EXPECT_LT(device->FreeBytes().value(), devices[0].memory_bytes);
}

TEST_F(CudaBackendTest, RefusesF32AndADeviceThatIsNotThere) {
  EXPECT_TRUE(FailsWith(Cuda().MakeBackend({.dtype = DType::kF32}),
                        "--dtype f32 is not supported on CUDA"));
  const int count = Cuda().Devices()->size();
  EXPECT_TRUE(
      FailsWith(Cuda().MakeBackend({.device = count}), "too few CUDA devices"));
}

TEST_F(CudaBackendTest, RefusesShapesThatItsKernelsCannotServe) {
  const auto check = [&](DType kv, int head_dim, int vocab_size) {
    return device->CheckKernels(
        {.vocab_size = vocab_size, .q_heads = 2, .kv = {kv, 16, 1, head_dim}});
  };
  EXPECT_TRUE(FailsWith(check(DType::kF16, 64, 9), "--kv-dtype f16"));
  EXPECT_TRUE(FailsWith(check(DType::kBf16, 20, 9), "head size of 20"));
  EXPECT_TRUE(FailsWith(check(DType::kFp8, 24, 9), "multiples of 16"));
  EXPECT_TRUE(FailsWith(check(DType::kBf16, 512, 9), "head size of 512"));
  EXPECT_TRUE(FailsWith(check(DType::kBf16, 64, 1 << 21), "vocabulary"));
}

TEST_F(CudaBackendTest, ReachesItsOwnAndPinnedMemoryOnly) {
  ASSERT_OK_AND_ASSIGN(const Buffer pinned, device->AllocateStaging(8));
  const std::vector<char> pageable(8);
  EXPECT_TRUE(device->CanReach(static_cast<char*>(device.Allocate(8)) + 4));
  EXPECT_TRUE(device->CanReach(pinned.get()));
  EXPECT_FALSE(device->CanReach(pageable.data()));
  if (Cuda().Devices()->size() > 1) {
    const void* const first = device.Allocate(8);
    EXPECT_FALSE(TestDevice(CudaKind(DType::kBf16, 1))->CanReach(first));
    ASSERT_OK(Cuda().MakeBackend({}));  // Makes device 0 current again.
  }
}

// Nothing but their one stream orders the two back ends' copies.
TEST_F(CudaBackendTest, WorksOnABorrowedStreamAndLeavesItOpen) {
  ASSERT_OK_AND_ASSIGN(const Buffer staging, device->AllocateStaging(8));
  int32_t* const host = DataOf<int32_t>(staging);
  void* const data = device.Allocate(4);
  cudaStream_t created = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking),
            cudaSuccess);
  host[0] = 0;
  for (cudaStream_t stream : {created, cudaStream_t{}}) {
    ASSERT_OK_AND_ASSIGN(const auto one,
                         Cuda().MakeBackend({.stream = stream}));
    ASSERT_OK_AND_ASSIGN(const auto two,
                         Cuda().MakeBackend({.stream = stream}));
    ++host[0];
    one->Upload(host, 4, data);
    two->Download(data, 4, host + 1);
    ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    EXPECT_EQ(host[1], host[0]);
  }
  EXPECT_EQ(cudaStreamDestroy(created), cudaSuccess);
}

TEST_F(CudaBackendTest, GoesOnAfterRunningOutOfMemory) {
  const auto too_much = device->Allocate(int64_t{1} << 42);
  EXPECT_TRUE(FailsWith(too_much, "too little memory on the CUDA device"));
  EXPECT_TRUE(absl::IsResourceExhausted(too_much.status()));
  EXPECT_EQ(device.Get(device.Put<int>({7}), 1), std::vector<int>{7});
}

TEST_F(CudaBackendTest, PacksAMatrixOfMoreThanItsPinnedMemory) {
  constexpr int kRows = 4500;
  constexpr int kCols = 2045;
  // Whole numbers below 256 are exact in bf16.
  std::vector<uint16_t> bits(kRows * kCols);
  for (int row = 0; row < kRows; ++row) {
    std::fill_n(bits.begin() + row * kCols, kCols, FloatToBf16(row % 251));
  }
  const std::vector<int32_t> ids = {0, 2047, 2048, 4095, 4096, kRows - 1};
  std::vector<float> expected;
  for (const int id : ids) expected.insert(expected.end(), kCols, id % 251);
  EXPECT_EQ(
      PackedRows(device, {bits.data(), DType::kBf16, kRows, kCols, kCols}, ids),
      expected);
}

TEST_F(CudaBackendTest, NamesWeightsThatOverflowF16) {
  TestDevice f16(CudaKind(DType::kF16));
  for (const DType stored : {DType::kF32, DType::kBf16}) {
    const auto large = TestDevice::Encode({1, -70000, 3}, stored);
    const HostMatrix matrix = {large.data(), stored, 1, 3, 3};
    EXPECT_TRUE(FailsWith(f16->Pack({&matrix, 1}), "overflow f16 (1 of them)"));
    EXPECT_OK(device->Pack({&matrix, 1}));
  }
  const std::vector<float> fits = {65504, -INFINITY};
  EXPECT_EQ(PackedRows(f16, {fits.data(), DType::kF32, 1, 2, 2}, {0}), fits);
}

TEST_F(CudaBackendTest, AnEventFollowsTheTransfersBeforeIt) {
  ASSERT_OK_AND_ASSIGN(const Buffer staging, device->AllocateStaging(8));
  ASSERT_OK_AND_ASSIGN(const auto event, device->NewEvent());
  int32_t* const host = DataOf<int32_t>(staging);
  void* const data = device.Allocate(4);
  for (const int32_t value : {5, 6}) {
    host[0] = value;
    device->Upload(host, 4, data);
    device->Download(data, 4, host + 1);
    event->Record();
    while (!event->Query().value()) continue;
    EXPECT_EQ(host[1], value);
  }
}

TEST_F(CudaBackendTest, AGraphRunsOnlyWhenLaunchedAndOnNewData) {
  const std::vector<float> twos(8, 2);
  const HostMatrix row = {twos.data(), DType::kF32, 1, 8, 8};
  ASSERT_OK_AND_ASSIGN(const PackedMatrix weights, device->Pack({&row, 1}));
  const MatmulParams product = {.in = device.PutActivations(twos, 8),
                                .weights = &weights,
                                .bias = device.Put<float>({1}),
                                .out = device.PutMatrix({0}, 1)};
  const auto calls = [&] {
    device->BeginRange("product");
    device->Matmul(product);
    device->EndRange();
    return absl::OkStatus();
  };
  ASSERT_OK(calls());
  device.Write(TestDevice::Encode(std::vector<float>(8, 3), DType::kBf16),
               product.in.data);
  ASSERT_OK_AND_ASSIGN(const auto graph, device->Capture(calls));
  EXPECT_EQ(device.GetMatrix(product.out), std::vector<float>{33});
  graph->Launch();
  EXPECT_EQ(device.GetMatrix(product.out), std::vector<float>{49});
}

TEST_F(CudaBackendTest, GoesOnAfterAGraphFails) {
  EXPECT_TRUE(
      FailsWith(device->Capture([] { return Aborted("planted"); }), "planted"));
  EXPECT_EQ(device.Get(device.Put<int>({7}), 1), std::vector<int>{7});
}

}  // namespace
}  // namespace quire::kernels
