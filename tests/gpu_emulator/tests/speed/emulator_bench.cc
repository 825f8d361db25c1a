// The emulator's speed on the paged attention kernel and on a wgmma pipeline,
// with all checks on and with the set-up of each launch.

#include <benchmark/benchmark.h>

#include <vector>

#include "tests/gpu_emulator/driver/counters.h"
#include "tests/gpu_emulator/tests/paged_attention/attention_problem.h"
#include "tests/gpu_emulator/tests/warpgroup_gemm/gemm_problem.h"

namespace quire::emulator {
namespace {

void Attention(benchmark::State& state) {
  const AttentionProblem problem(
      std::vector<int>(state.range(0), state.range(1)));
  const auto run = [&] {
    problem.Run(Bug::kNone);
    CheckCuda(cudaDeviceSynchronize());
  };
  // The first run also decodes the kernel.
  TakeLaunchCounters();
  run();
  const auto launches = TakeLaunchCounters();
  if (!launches || problem.LargestError() > kAttentionTolerance) {
    return state.SkipWithError("it needs the emulator, and a right result");
  }
  while (state.KeepRunning()) run();
  state.counters["warp_instructions"] =
      benchmark::Counter(launches->back().total.warp_instructions,
                         benchmark::Counter::kIsIterationInvariantRate);
}

BENCHMARK(Attention)
    ->ArgNames({"sequences", "tokens"})
    ->Args({1, 1})
    ->Args({40, 110})
    ->Args({8, 4096})
    ->MeasureProcessCPUTime()
    ->Unit(benchmark::kMillisecond);

void WarpgroupProduct(benchmark::State& state) {
  constexpr int kTiles = 64;
  const GemmProblem problem(/*blocks=*/1, kTiles);
  const auto run = [&] {
    problem.Run(Handover::kThreadsArrive, GemmBug::kNone);
    CheckCuda(cudaDeviceSynchronize());
  };
  run();
  if (problem.Result() != problem.Expected()) {
    return state.SkipWithError("it needs a right result");
  }
  while (state.KeepRunning()) run();
  state.counters["multiply_adds"] = benchmark::Counter(
      kGemmBlockRows * kGemmColumns * kTiles * kGemmTileDepth,
      benchmark::Counter::kIsIterationInvariantRate);
}

BENCHMARK(WarpgroupProduct)
    ->MeasureProcessCPUTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace quire::emulator
