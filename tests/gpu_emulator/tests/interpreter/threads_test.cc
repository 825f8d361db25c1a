#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "tests/gpu_emulator/tests/device_array.h"
#include "tests/gpu_emulator/tests/interpreter/thread_kernels.h"

namespace quire::emulator {
namespace {

std::vector<int> RandomIntegers(int count) {
  std::mt19937 random(count);
  std::vector<int> values(count);
  for (int& value : values) value = static_cast<int>(random() % 2001) - 1000;
  return values;
}

template <typename T>
std::vector<T> Sequence(int count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST(ThreadsTest, DivergentCodeAgreesWithTheHost) {
  for (const ThreadFunction& function : kThreadFunctions) {
    const DeviceArray<uint32_t> results(3 * 70);
    Start(function.kernel, {3, 70}, results.get());
    std::vector<uint32_t> expected = Sequence<uint32_t>(3 * 70);
    for (uint32_t& i : expected) i = function.on_host(i);
    EXPECT_EQ(results.Read(), expected) << function.name;
  }
}

TEST(ThreadsTest, StructParameters) {
  const Mixed mixed{-3, 0.25, {10, -20, 30, -40, 50}, {0, 0, 0, 1000}};
  for (const auto kernel : {SumByValue, SumInPlace}) {
    const DeviceArray<double> sums(5);
    Start(kernel, {1, 5}, 4, mixed, sums.get());
    EXPECT_EQ(sums.Read(),
              (std::vector{1011.25, 981.25, 1031.25, 961.25, 1051.25}));
  }
}

TEST(ThreadsTest, ThreeDimensionalGridsAndBlocks) {
  constexpr int kThreads = 2 * 3 * 4 * 5 * 3 * 7;
  const DeviceArray<uint32_t> numbers(kThreads);
  uint32_t* pointer = numbers.get();
  void* arguments[] = {&pointer};
  CheckCuda(cudaLaunchKernel(NumberThreads, {2, 3, 4}, {5, 3, 7}, arguments));
  EXPECT_EQ(numbers.Read(), Sequence<uint32_t>(kThreads));
}

TEST(ThreadsTest, ShufflesVotesAndReductions) {
  const std::vector<int> x = RandomIntegers(32);
  const DeviceArray<int> values(x);
  const DeviceArray<Exchanged> on_device(32);
  Start(Exchange, {}, values.get(), on_device.get());
  const std::vector<Exchanged> results = on_device.Read();
  uint32_t negative = 0;
  uint32_t odd = 0;
  for (int lane = 0; lane < 32; ++lane) {
    negative |= uint32_t{x[lane] < 0} << lane;
    odd |= (x[lane] & 1U) << lane;
  }
  for (int lane = 0; lane < 32; ++lane) {
    SCOPED_TRACE(lane);
    const Exchanged& result = results[lane];
    EXPECT_EQ(result.up, x[lane % 8 >= 3 ? lane - 3 : lane]);
    EXPECT_EQ(result.down, x[lane % 8 < 5 ? lane + 3 : lane]);
    EXPECT_EQ(result.butterfly, x[lane ^ 5]);
    EXPECT_EQ(result.indexed, x[lane / 8 * 8 + 2]);
    if (lane % 2 == 1) {
      EXPECT_EQ(result.among_odd, x[(lane + 2) % 32]);
      EXPECT_EQ(result.active, 0xAAAAAAAA);
    }
    EXPECT_EQ(result.ballot, negative);
    EXPECT_EQ(result.same, x[lane] % 2 != 0 ? odd : ~odd);
    EXPECT_EQ(result.any, lane >= 16);
    EXPECT_EQ(result.all, lane < 16);
    const auto half = x.begin() + lane / 16 * 16;
    EXPECT_EQ(result.sum, std::accumulate(half, half + 16, 0));
    EXPECT_EQ(result.least, *std::min_element(half, half + 16));
  }
}

TEST(ThreadsTest, AtomicsAndALock) {
  constexpr int kThreads = 3 * 80;
  const std::vector<int> x = RandomIntegers(kThreads);
  const DeviceArray<int> values(x);
  const DeviceArray<Totals> on_device(std::vector{Totals{.all = ~0U}});
  const DeviceArray<int> tickets(kThreads);
  Start(Accumulate, {3, 80}, values.get(), on_device.get(), tickets.get());
  const Totals totals = on_device.Read()[0];
  const int sum = std::accumulate(x.begin(), x.end(), 0);
  EXPECT_EQ(totals.sum, sum);
  EXPECT_EQ(totals.least, *std::min_element(x.begin(), x.end()));
  EXPECT_EQ(totals.greatest, *std::max_element(x.begin(), x.end()));
  EXPECT_EQ(totals.all, 0xF0);
  EXPECT_EQ(totals.any, 0xF0);
  EXPECT_EQ(totals.parity,
            std::accumulate(x.begin(), x.end(), 0U, std::bit_xor<>()));
  EXPECT_EQ(totals.up, kThreads % 7);
  EXPECT_EQ(totals.down, 7 - kThreads % 7);
  EXPECT_EQ(totals.wide, uint64_t{kThreads} << 31);
  EXPECT_EQ(totals.real, sum);
  EXPECT_EQ(totals.precise, sum / 4.0);
  EXPECT_EQ(totals.swapped, 3 * kThreads);
  EXPECT_EQ(totals.locked, kThreads / 16);
  std::vector<int> drawn = tickets.Read();
  std::sort(drawn.begin(), drawn.end());
  EXPECT_EQ(drawn, Sequence<int>(kThreads));
}

TEST(ThreadsTest, NamedBarriersJoinAProducerToAConsumer) {
  const DeviceArray<int> sums(32);
  Start(HandOver, {1, 64}, 5, sums.get());
  std::vector<int> expected = Sequence<int>(32);
  for (int& lane : expected) lane = (0 + 1 + 2 + 3 + 4) * (31 - lane);
  EXPECT_EQ(sums.Read(), expected);
}

TEST(ThreadsTest, BarriersCountTheThreadsThatHaveNotExited) {
  for (const auto& [stay, expected] :
       {std::pair(40, 1014), {70, 11024}, {128, 10043}}) {
    const DeviceArray<int> counts(stay);
    Start(CountAtBarrier, {1, 128}, stay, counts.get());
    EXPECT_EQ(counts.Read(), std::vector(stay, expected));
  }
}

TEST(ThreadsTest, AWarpMaySpinOnAnother) {
  const DeviceArray<int> seen(1);
  Start(WaitForLaterWarp, {1, 64}, seen.get());
  EXPECT_EQ(seen.Read()[0], 7);
}

TEST(ThreadsTest, Printf) {
  const DeviceArray<char> name(std::vector{'h', 'i', '\0'});
  testing::internal::CaptureStdout();
  Start(Greet, {1, 1}, name.get());
  CheckCuda(cudaDeviceSynchronize());
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "hi:  -5% 1.50 10000000000 4294967295\n");
}

TEST(CubTest, Reduce) {
  const std::vector<int> x = RandomIntegers(kCubThreads);
  const DeviceArray<int> values(x);
  for (const int count : {1, 45, kCubThreads}) {
    const DeviceArray<int> sum(1);
    Start(CubSum, {1, kCubThreads}, values.get(), count, sum.get());
    EXPECT_EQ(sum.Read()[0], std::accumulate(x.begin(), x.begin() + count, 0));
  }
}

TEST(CubTest, Scan) {
  std::vector<int> x = RandomIntegers(kCubItems);
  const DeviceArray<int> values(x);
  const DeviceArray<int> sums(kCubItems);
  Start(CubScan, {1, kCubThreads}, values.get(), sums.get());
  std::partial_sum(x.begin(), x.end(), x.begin());
  EXPECT_EQ(sums.Read(), x);
}

TEST(CubTest, RadixSort) {
  const std::vector<int> x = RandomIntegers(kCubItems);
  std::vector<int> order = Sequence<int>(kCubItems);
  const DeviceArray<float> keys(std::vector<float>(x.begin(), x.end()));
  const DeviceArray<int> values(order);
  Start(CubSortDescending, {1, kCubThreads}, keys.get(), values.get());
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return x[a] > x[b]; });
  EXPECT_EQ(values.Read(), order);
}

}  // namespace
}  // namespace quire::emulator
