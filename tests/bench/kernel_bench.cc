// The CPU kernels: at the default model's shapes, with bf16 weights and KV, and
// decode attention at others too.
// Each passes over many layers' worth of data, so that it comes from memory as
// it does in a model. `target` counts from this processor's fastest.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "benchmark/benchmark.h"
#include "common/process/host_limits.h"
#include "common/rounding.h"
#include "common/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/bench/machine_limits.h"

namespace quire::kernels {
namespace {

constexpr int kLayers = 32;
constexpr int kHidden = 960;
constexpr int kIntermediate = 2560;
constexpr int kQHeads = 15;
constexpr KvShape kKvShape = {DType::kBf16, 32, 5, 64};
constexpr int kMaxTokens = 512;
constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;

std::unique_ptr<Backend> MakeBackend(benchmark::State& state,
                                     Int8Products int8 = Int8Products::kOff) {
  const SimdTarget target = SupportedSimdTargets()[state.range(0)];
  state.SetLabel(std::string(NameOf(target)));
  auto backend =
      MakeCpuBackend({target, UsableCores(),
                      HasBf16Dot(target) ? DType::kBf16 : DType::kF32, int8});
  QUIRE_CHECK(backend->Reserve({kMaxTokens, kIntermediate, 1}).ok());
  return backend;
}

Buffer RandomBuffer(Backend& backend, DType dtype, int64_t count) {
  Buffer buffer = backend.Allocate(count * SizeOf(dtype)).value();
  const int64_t period = std::min<int64_t>(count, 1 << 16);
  std::minstd_rand engine;
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int i = 0; i < period; ++i) {
    StoreElement(uniform(engine), buffer.get(), dtype, i);
  }
  for (int64_t i = period; i < count; i += period) {
    std::memcpy(buffer.get() + i * SizeOf(dtype), buffer.get(),
                std::min(period, count - i) * SizeOf(dtype));
  }
  return buffer;
}

// The four products of every layer.
void TimeProducts(benchmark::State& state, Int8Products int8) {
  const auto backend = MakeBackend(state, int8);
  const int rows = state.range(1);
  constexpr int kWidest = 2 * kIntermediate;
  constexpr std::pair<int, int> kShapes[] = {
      {(kQHeads + 2 * kKvShape.kv_heads) * kKvShape.head_dim, kHidden},
      {kHidden, kHidden},
      {kWidest, kHidden},
      {kHidden, kIntermediate}};
  const Buffer source = RandomBuffer(*backend, DType::kBf16, kWidest * kHidden);
  std::vector<PackedMatrix> matrices;
  double weights = 0;
  double bytes = 0;
  for (int layer = 0; layer < kLayers; ++layer) {
    for (const auto& [outputs, inputs] : kShapes) {
      const HostMatrix part{source.get(), DType::kBf16, outputs, inputs,
                            inputs};
      matrices.push_back(backend->Pack({&part, 1}).value());
      weights += outputs * inputs;
      bytes += matrices.back().bytes;
    }
  }
  const Buffer in = RandomBuffer(*backend, DType::kF32, rows * kIntermediate);
  const Buffer out = RandomBuffer(*backend, DType::kF32, rows * kWidest);

  for ([[maybe_unused]] auto iteration : state) {
    for (const PackedMatrix& w : matrices) {
      backend->Matmul({.in = {in.get(), DType::kF32, rows, w.cols, w.cols},
                       .weights = &w,
                       .out = {out.get(), DType::kF32, rows, w.rows, w.rows}});
    }
  }
  state.counters["bytes"] = {bytes, kRate};
  state.counters["flops"] = {2 * weights * rows, kRate};
}

void Matmul(benchmark::State& state) {
  TimeProducts(state, Int8Products::kOff);
}

void Int8(benchmark::State& state) {
  TimeProducts(state,
               FastestInt8Products(SupportedSimdTargets()[state.range(0)]));
}

void Int8WithoutVnni(benchmark::State& state) {
  TimeProducts(state, Int8Products::kPlain);
}

// All sequences hold the same blocks for their first `shared` tokens.
void Attention(benchmark::State& state) {
  const auto backend = MakeBackend(state);
  const int seqs = state.range(1);
  const int q_len = state.range(2);
  const int kv_len = state.range(3);
  const int shared_blocks = state.range(4) / kKvShape.block_size;
  const int table_width = DivideUp(kv_len, kKvShape.block_size);
  const int64_t block_bytes = kLayers * kKvShape.BlockBytes();
  const Buffer pool = RandomBuffer(*backend, kKvShape.dtype,
                                   seqs * table_width * block_bytes / 2);
  std::vector<int32_t> tables(seqs * table_width);
  std::iota(tables.begin(), tables.end(), 0);
  std::shuffle(tables.begin(), tables.end(), std::minstd_rand());
  for (int seq = 1; seq < seqs; ++seq) {
    std::copy_n(tables.begin(), shared_blocks, &tables[seq * table_width]);
  }
  std::vector<int32_t> q_starts(seqs + 1);
  for (int seq = 0; seq <= seqs; ++seq) q_starts[seq] = seq * q_len;
  const std::vector<int32_t> kv_lens(seqs, kv_len);
  const int rows = seqs * q_len;
  const int cols = kQHeads * kKvShape.head_dim;
  const Buffer q = RandomBuffer(*backend, DType::kF32, rows * cols);
  const Buffer out = RandomBuffer(*backend, DType::kF32, rows * cols);

  for ([[maybe_unused]] auto iteration : state) {
    for (int layer = 0; layer < kLayers; ++layer) {
      backend->Attention(
          {.q = {q.get(), DType::kF32, rows, cols, cols},
           .out = {out.get(), DType::kF32, rows, cols, cols},
           .q_heads = kQHeads,
           .cache = backend->ViewKvCache(
               kKvShape, pool.get() + layer * kKvShape.BlockBytes(),
               block_bytes),
           .batch = {seqs, q_starts.data(), kv_lens.data(), tables.data(),
                     table_width},
           .scale = 0.125});
    }
  }
  const double keys_a_query = kv_len - (q_len - 1) / 2.0;
  const double distinct_keys =
      seqs * kv_len - (seqs - 1) * shared_blocks * kKvShape.block_size;
  state.counters["bytes"] = {distinct_keys * block_bytes / kKvShape.block_size,
                             kRate};
  state.counters["flops"] = {4.0 * kLayers * rows * cols * keys_a_query, kRate};
}

enum class Layout : uint8_t { kOwn, kTokenMajor, kHeadMajor };

struct DecodeCase {
  const char* name;
  int q_heads = kQHeads;
  KvShape shape = kKvShape;
  int seqs = 32;
  int kv_len = 1024;
  int window_left = kNoWindow;
  Layout layout = Layout::kOwn;
};

// The numbers in a name are query heads and kv-heads.
constexpr KvShape kWide = {DType::kBf16, 32, 8, 128};
constexpr KvShape kWideF16 = {DType::kF16, 32, 8, 128};
constexpr KvShape kWideFp8 = {DType::kFp8, 32, 8, 128};
constexpr KvShape kLatent = {DType::kBf16, 32, 1, 576, 512};
constexpr DecodeCase kDecodeCases[] = {
    {"8:8/batch", 8, kWide},
    {"8:8/32k", 8, kWide, 1, 32768},
    {"16:8/batch", 16, kWide},
    {"16:8/32k", 16, kWide, 1, 32768},
    {"15:5/batch"},
    {.name = "15:5/short", .kv_len = 200},
    {.name = "15:5/32k", .seqs = 1, .kv_len = 32768},
    {"32:8/batch", 32, kWide},
    {"32:8/32k", 32, kWide, 1, 32768},
    {"64:8/batch", 64, kWide},
    {"16:8/window", 16, kWide, 32, 32768, 1023},
    {"16:8/f16", 16, kWideF16},
    {"8:8/fp8", 8, kWideFp8},
    {"16:8/fp8", 16, kWideFp8},
    {"32:8/fp8", 32, kWideFp8},
    {.name = "15:5/fp8", .shape = {DType::kFp8, 32, 5, 64}},
    {.name = "16:8/head_major",
     .q_heads = 16,
     .shape = kWide,
     .layout = Layout::kHeadMajor},
    {.name = "16:8/token_major",
     .q_heads = 16,
     .shape = kWide,
     .layout = Layout::kTokenMajor},
    {.name = "15:5/head_major", .layout = Layout::kHeadMajor},
    {.name = "15:5/token_major", .layout = Layout::kTokenMajor},
    {"16:1/mla", 16, kLatent},
    {"16:1/mla_32k", 16, kLatent, 1, 32768}};

KvCacheView ViewLayer(const Backend& backend, const DecodeCase& c,
                      std::byte* base, int64_t block_bytes) {
  const KvShape& shape = c.shape;
  if (c.layout == Layout::kOwn) {
    return backend.ViewKvCache(shape, base, block_bytes);
  }
  const bool by_token = c.layout == Layout::kTokenMajor;
  return {.keys = base,
          .values = base + shape.BlockBytes() / 2,
          .shape = shape,
          .block_stride = block_bytes / SizeOf(shape.dtype),
          .token_stride = shape.head_dim * (by_token ? shape.kv_heads : 1),
          .head_stride = shape.head_dim * (by_token ? 1 : shape.block_size)};
}

template <typename Function>
double SecondsOf(Function function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

// An idle pool polls for a while, on the cores that the other pool needs.
void LetThreadsSleep() {
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// One query a sequence, over shuffled blocks. Bandwidth drifts, so each
// iteration also just reads the pool, in several ways; the best way counts.
// The counters are medians, and a second's worth.
void Decode(benchmark::State& state, const DecodeCase& c) {
  constexpr int64_t kMinPoolBytes = 512 << 20;
  const auto backend = MakeBackend(state);
  const KvShape& shape = c.shape;
  const int live = c.window_left == kNoWindow ? c.kv_len : c.window_left + 1;
  const int table_width = DivideUp(c.kv_len, shape.block_size);
  const int first_block = (c.kv_len - live) / shape.block_size;
  std::vector<int32_t> blocks(c.seqs * (table_width - first_block));
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), std::minstd_rand());
  std::vector<int32_t> tables(c.seqs * table_width, -1);
  for (int i = 0; i < std::ssize(blocks); ++i) {
    tables[i % c.seqs * table_width + first_block + i / c.seqs] = blocks[i];
  }
  const int layers =
      DivideUp(kMinPoolBytes, std::ssize(blocks) * shape.BlockBytes());
  const int64_t block_bytes = layers * shape.BlockBytes();
  const int64_t pool_bytes = std::ssize(blocks) * block_bytes;
  const Buffer pool =
      RandomBuffer(*backend, shape.dtype, pool_bytes / SizeOf(shape.dtype));
  std::vector<int32_t> q_starts(c.seqs + 1);
  std::iota(q_starts.begin(), q_starts.end(), 0);
  const std::vector<int32_t> kv_lens(c.seqs, c.kv_len);
  const int q_cols = c.q_heads * shape.head_dim;
  const int out_cols = c.q_heads * shape.value_dim();
  const Buffer q = RandomBuffer(*backend, DType::kF32, c.seqs * q_cols);
  const Buffer out = RandomBuffer(*backend, DType::kF32, c.seqs * out_cols);
  const auto attend = [&] {
    for (int layer = 0; layer < layers; ++layer) {
      backend->Attention(
          {.q = {q.get(), DType::kF32, c.seqs, q_cols, q_cols},
           .out = {out.get(), DType::kF32, c.seqs, out_cols, out_cols},
           .q_heads = c.q_heads,
           .cache =
               ViewLayer(*backend, c, pool.get() + layer * shape.BlockBytes(),
                         block_bytes),
           .batch = {c.seqs, q_starts.data(), kv_lens.data(), tables.data(),
                     table_width},
           .scale = 0.125,
           .window_left = c.window_left});
    }
  };
  attend();  // Touches the scratch memory.

  ThreadPool readers(UsableCores());
  std::map<int, std::vector<double>> read_rates;  // By number of streams.
  std::vector<double> seconds;
  for ([[maybe_unused]] auto iteration : state) {
    LetThreadsSleep();
    for (const int streams : {1, 2, 4, 8}) {
      int64_t read = 0;
      const double took = SecondsOf(
          [&] { read = ReadMemory(pool, pool_bytes, streams, readers); });
      read_rates[streams].push_back(read / took);
    }
    LetThreadsSleep();
    seconds.push_back(SecondsOf(attend));
    state.SetIterationTime(seconds.back());
  }
  double bandwidth = 0;
  for (const auto& way : read_rates) {
    bandwidth = std::max(bandwidth, Median(way.second));
  }
  const double keys = 1.0 * layers * c.seqs * live;
  const double bytes = keys * shape.BlockBytes() / shape.block_size;
  const double took = Median(seconds);
  state.counters["bytes"] = bytes / took;
  state.counters["flops"] = 2 * keys * (q_cols + out_cols) / took;
  state.counters["bandwidth"] = bandwidth;
  state.counters["percent_of_bandwidth"] = 100 * bytes / took / bandwidth;
}

// Every target but the portable one, which is only there to be right.
int TunedTargets() {
  return std::max<int>(1, SupportedSimdTargets().size() - 1);
}

void MatmulShapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"target", "rows"});
  for (int target = 0; target < TunedTargets(); ++target) {
    for (const int rows : {1, 4, 8, 16, 32, kMaxTokens}) {
      benchmark->Args({target, rows});
    }
  }
}

void AttentionShapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"target", "seqs", "q", "kv", "shared"});
  for (int target = 0; target < TunedTargets(); ++target) {
    benchmark->Args({target, 1, 1, 200, 0});
    benchmark->Args({target, 32, 1, 200, 0});
    benchmark->Args({target, 1, 1, 8192, 0});
    benchmark->Args({target, 16, 1, 1150, 0});
    benchmark->Args({target, 16, 1, 1150, 1000});
    benchmark->Args({target, 4, 128, 128, 0});
    benchmark->Args({target, 1, kMaxTokens, 4096, 0});
  }
}

BENCHMARK(Matmul)
    ->Apply(MatmulShapes)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);
BENCHMARK(Int8)
    ->Apply(MatmulShapes)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);
BENCHMARK(Int8WithoutVnni)
    ->Apply(MatmulShapes)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);
BENCHMARK(Attention)
    ->Apply(AttentionShapes)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

[[maybe_unused]] const bool kDecodeIsRegistered = [] {
  for (const DecodeCase& c : kDecodeCases) {
    benchmark::RegisterBenchmark(fmt::format("Decode/{}", c.name).c_str(),
                                 Decode, c)
        ->ArgName("target")
        ->DenseRange(0, TunedTargets() - 1)
        ->UseManualTime()
        ->Iterations(7)
        ->Unit(benchmark::kMillisecond);
  }
  return true;
}();

}  // namespace
}  // namespace quire::kernels
