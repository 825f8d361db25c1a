// What this machine can do at best, on all its usable cores: the yardsticks for
// the kernels and the server.

#include "tests/bench/machine_limits.h"

#include <cstring>

#include "benchmark/benchmark.h"
#include "common/process/host_limits.h"
#include "common/rounding.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/host_memory.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/machine_limits.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/matmul/dot-inl.h"
#include "kernels/cpu/simd_dispatch.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {
namespace {

// Reads `count` floats as `streams` interleaved sequential streams.
float Read(const float* data, int64_t count, int streams) {
  constexpr int kVectors = 4;
  const int64_t length = count / streams;
  Floats sums[kVectors] = {};
  for (int64_t i = 0; i < length; i += kVectors * kLanes) {
    for (int stream = 0; stream < streams; ++stream) {
      const float* from = data + stream * length + i;
      QUIRE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = hn::Add(sums[v], hn::Load(kF32, from + v * kLanes));
      }
    }
  }
  return SumLanes(
      hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

// Runs independent multiply-adds on registers, and returns their FLOP count.
template <class Dot>
double MultiplyAddWith(const float* zeros) {
  constexpr int kRounds = 1 << 20;
  const Floats operand = hn::LoadU(kF32, zeros);
  Floats sums[kMaxSums];
  QUIRE_UNROLL
  for (int i = 0; i < kMaxSums; ++i) {
    sums[i] = hn::LoadU(kF32, zeros + i);
  }
  for (int round = 0; round < kRounds; ++round) {
    QUIRE_UNROLL
    for (int i = 0; i < kMaxSums; ++i) {
      sums[i] = Dot::MulAdd(operand, operand, sums[i]);
    }
  }
  float total = 0;
  QUIRE_UNROLL
  for (int i = 0; i < kMaxSums; ++i) {
    total += SumLanes(sums[i]);
  }
  benchmark::DoNotOptimize(total);
  return 2.0 * kRounds * kMaxSums * kLanes * 2 / Dot::kPasses;
}

double MultiplyAdd(SimdTarget target, const float* zeros) {
  double flops = 0;
  WithDot(target, DType::kBf16, DType::kBf16,
          [&](auto dot) { flops = MultiplyAddWith<decltype(dot)>(zeros); });
  return flops;
}

}  // namespace
}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quire::kernels {

int64_t ReadMemory(const Buffer& buffer, int64_t bytes, int streams,
                   ThreadPool& pool) {
  constexpr int64_t kBytesATask = 8 << 20;
  constexpr int64_t kFloatsATask = kBytesATask / sizeof(float);
  const auto read = QUIRE_SIMD_FUNCTION(SupportedSimdTargets().front(), Read);
  pool.ForEach(bytes / kBytesATask, [&](int task, int) {
    float sum = read(DataOf<float>(buffer) + task * kFloatsATask, kFloatsATask,
                     streams);
    benchmark::DoNotOptimize(sum);
  });
  return RoundDown(bytes, kBytesATask);
}

namespace {

void MemoryBandwidth(benchmark::State& state) {
  constexpr int64_t kBytes = 1 << 30;
  const Buffer buffer = AllocateHost(kBytes).value();
  std::memset(buffer.get(), 0, kBytes);
  ThreadPool pool(UsableCores());
  for ([[maybe_unused]] auto iteration : state) {
    ReadMemory(buffer, kBytes, state.range(0), pool);
  }
  state.counters["bytes"] = {kBytes,
                             benchmark::Counter::kIsIterationInvariantRate};
}
BENCHMARK(MemoryBandwidth)
    ->ArgName("streams")
    ->RangeMultiplier(2)
    ->Range(1, 8)
    ->UseRealTime();

void PeakMultiplyAdd(benchmark::State& state) {
  const SimdTarget target = SupportedSimdTargets()[state.range(0)];
  state.SetLabel(std::string(NameOf(target)));
  const auto multiply_add = QUIRE_SIMD_FUNCTION(target, MultiplyAdd);
  const std::vector<float> zeros(64);
  ThreadPool pool(UsableCores());
  std::atomic<double> flops = 0;
  for ([[maybe_unused]] auto iteration : state) {
    pool.ForEach(8 * pool.threads(), [&](int, int) {
      flops += multiply_add(target, zeros.data());
    });
  }
  state.counters["flops"] = {flops, benchmark::Counter::kIsRate};
}
BENCHMARK(PeakMultiplyAdd)
    ->ArgName("target")
    ->DenseRange(0, SupportedSimdTargets().size() - 1)
    ->UseRealTime();

}  // namespace
}  // namespace quire::kernels
#endif  // HWY_ONCE
