// Times one piece of work on CUDA device 0, or describes the devices, and
// prints JSON. The caller knows the work's bytes and operations.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "common/rounding.h"
#include "common/status.h"
#include "common/text.h"
#include "kernels/cuda_module.h"

namespace quire::kernels {
namespace {

constexpr char kUsage[] = R"(Usage:
  gpu_bench devices
  gpu_bench copy ROUNDS REPEATS MEBIBYTES
  gpu_bench attention ROUNDS REPEATS LAYERS SEQS Q_LEN KV_LEN Q_HEADS KV_HEADS
                      HEAD_DIM BLOCK_SIZE [KV_BITS [WINDOW [LATENT_DIM]]]
  gpu_bench experts ROUNDS REPEATS LAYERS TOKENS EXPERTS TOP_K HIDDEN WIDTH
KV_BITS is 16, or 8 for FP8. WINDOW counts keys, and LATENT_DIM is the part of
HEAD_DIM that is the value in MLA; for either, 0 is none.
Prints the seconds of one copy or layer, in the median of ROUNDS rounds, and
how many experts a layer uses on average.)";

constexpr DType kDType = DType::kBf16;

struct Timing {
  int rounds = 0;
  int repeats = 0;  // In a round, between two waits.
};

// Each layer has a cache of its own, so none is still in L2 at its next turn.
struct AttentionShape {
  int layers = 0;
  int seqs = 0;
  int q_len = 0;
  int kv_len = 0;
  int q_heads = 0;
  KvShape kv;
  int window_left = kNoWindow;

  int rows() const { return seqs * q_len; }
  int cols() const { return q_heads * kv.head_dim; }
  int out_cols() const { return q_heads * kv.value_dim(); }
  int table_width() const { return DivideUp(kv_len, kv.block_size); }
};

absl::Status ToStatus(cudaError_t error) {
  if (error == cudaSuccess) return absl::OkStatus();
  return Internal("{}", cudaGetErrorString(error));
}

// The driver's own copy, on the default stream. Its speed is the yardstick, so
// it must not be a kernel of ours.
absl::Status Copy(const std::byte* from, int64_t bytes, std::byte* to) {
  return ToStatus(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice));
}

// A first round, which is not counted, loads the kernels and raises the clocks.
absl::StatusOr<double> MedianSeconds(
    const Timing& timing, const std::function<absl::Status()>& launch,
    const std::function<absl::Status()>& wait) {
  std::vector<std::chrono::duration<double>> times;
  for (int round = 0; round <= timing.rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < timing.repeats; ++i) QUIRE_RETURN_IF_ERROR(launch());
    QUIRE_RETURN_IF_ERROR(wait());
    if (round > 0) times.emplace_back(std::chrono::steady_clock::now() - start);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2].count() / timing.repeats;
}

// The seconds that `calls` take as a graph.
absl::StatusOr<double> TimeReplays(Backend& backend, const Timing& timing,
                                   const std::function<absl::Status()>& calls) {
  QUIRE_RETURN_IF_ERROR(calls());
  QUIRE_RETURN_IF_ERROR(backend.Wait());
  QUIRE_ASSIGN_OR_RETURN(const auto recording, backend.Record(calls));
  const auto replay = [&] {
    recording->Replay();
    return absl::OkStatus();
  };
  return MedianSeconds(timing, replay, [&] { return backend.Wait(); });
}

// Device memory that lasts as long as this does.
class Operands {
 public:
  explicit Operands(Backend& backend) : backend_(backend) {}

  absl::StatusOr<std::byte*> Allocate(int64_t bytes) {
    QUIRE_ASSIGN_OR_RETURN(Buffer buffer, backend_.Allocate(bytes));
    return buffers_.emplace_back(std::move(buffer)).get();
  }

  template <typename T>
  absl::StatusOr<const T*> Put(const std::vector<T>& host) {
    const int64_t bytes = host.size() * sizeof(T);
    QUIRE_ASSIGN_OR_RETURN(std::byte* const data, Allocate(bytes));
    backend_.Upload(host.data(), bytes, data);
    QUIRE_RETURN_IF_ERROR(backend_.Wait());
    return reinterpret_cast<const T*>(data);
  }

  // Repeats a block of normal values. Zeros would draw less power, and so run
  // at higher clocks than a model does.
  absl::StatusOr<std::byte*> Random(int64_t bytes, DType dtype = kDType) {
    QUIRE_ASSIGN_OR_RETURN(std::byte* const data, Allocate(bytes));
    const int64_t period = std::min<int64_t>(bytes, 1 << 21);
    const std::vector<std::byte> block = RandomOnHost(period, dtype);
    backend_.Upload(block.data(), period, data);
    QUIRE_RETURN_IF_ERROR(backend_.Wait());
    for (int64_t done = period; done < bytes; done *= 2) {
      QUIRE_RETURN_IF_ERROR(
          Copy(data, std::min(done, bytes - done), data + done));
    }
    QUIRE_RETURN_IF_ERROR(ToStatus(cudaDeviceSynchronize()));
    return data;
  }

  // `count` copies of one matrix of normal values.
  absl::StatusOr<PackedBatch> RandomWeights(int count, int rows, int cols) {
    // Each row starts one element after the last, so that few need drawing.
    const std::vector<std::byte> values =
        RandomOnHost((int64_t{rows} + cols) * SizeOf(kDType), kDType);
    const std::vector<HostMatrix> parts(count,
                                        {values.data(), kDType, rows, cols, 1});
    return backend_.PackBatch(parts, count);
  }

 private:
  std::vector<std::byte> RandomOnHost(int64_t bytes, DType dtype) {
    std::vector<std::byte> block(bytes);
    std::normal_distribution<float> normal;
    for (int64_t i = 0; i < bytes / SizeOf(dtype); ++i) {
      StoreElement(normal(engine_), block.data(), dtype, i);
    }
    return block;
  }

  Backend& backend_;
  std::minstd_rand engine_;
  std::vector<Buffer> buffers_;
};

absl::StatusOr<double> TimeCopy(Backend& backend, const Timing& timing,
                                int64_t bytes) {
  Operands operands(backend);
  QUIRE_ASSIGN_OR_RETURN(const std::byte* const from, operands.Random(bytes));
  QUIRE_ASSIGN_OR_RETURN(std::byte* const to, operands.Allocate(bytes));
  return MedianSeconds(
      timing, [&] { return Copy(from, bytes, to); },
      [] { return ToStatus(cudaDeviceSynchronize()); });
}

// Its blocks lie in random order, as in a pool that has been in use.
absl::StatusOr<AttentionBatch> PutBatch(Operands& operands,
                                        const AttentionShape& shape) {
  std::vector<int32_t> tables(shape.seqs * shape.table_width());
  std::iota(tables.begin(), tables.end(), 0);
  std::shuffle(tables.begin(), tables.end(), std::minstd_rand());
  std::vector<int32_t> q_starts(shape.seqs + 1);
  for (int seq = 0; seq <= shape.seqs; ++seq) q_starts[seq] = seq * shape.q_len;
  const std::vector<int32_t> kv_lens(shape.seqs, shape.kv_len);

  AttentionBatch batch = {.num_seqs = shape.seqs,
                          .block_table_stride = shape.table_width(),
                          .only_decodes = shape.q_len == 1};
  QUIRE_ASSIGN_OR_RETURN(batch.q_starts, operands.Put(q_starts));
  QUIRE_ASSIGN_OR_RETURN(batch.kv_lens, operands.Put(kv_lens));
  QUIRE_ASSIGN_OR_RETURN(batch.block_tables, operands.Put(tables));
  return batch;
}

// The layers share a pool block by block, as a worker's do.
absl::StatusOr<std::vector<AttentionParams>> PutLayers(
    const Backend& backend, Operands& operands, const AttentionShape& shape) {
  MatrixView q = {nullptr, kDType, shape.rows(), shape.cols(), shape.cols()};
  MatrixView out = {nullptr, kDType, q.rows, shape.out_cols(),
                    shape.out_cols()};
  const int64_t q_bytes = q.rows * q.stride * SizeOf(kDType);
  const int64_t block_bytes = shape.layers * shape.kv.BlockBytes();
  QUIRE_ASSIGN_OR_RETURN(q.data, operands.Random(q_bytes));
  QUIRE_ASSIGN_OR_RETURN(out.data, operands.Allocate(q_bytes));
  QUIRE_ASSIGN_OR_RETURN(const AttentionBatch batch, PutBatch(operands, shape));
  QUIRE_ASSIGN_OR_RETURN(
      std::byte* const pool,
      operands.Random(block_bytes * shape.seqs * shape.table_width(),
                      shape.kv.dtype));

  std::vector<AttentionParams> layers(shape.layers);
  for (int i = 0; i < shape.layers; ++i) {
    std::byte* const base = pool + i * shape.kv.BlockBytes();
    layers[i] = {.q = q,
                 .out = out,
                 .q_heads = shape.q_heads,
                 .cache = backend.ViewKvCache(shape.kv, base, block_bytes),
                 .batch = batch,
                 .scale = 1 / std::sqrt(static_cast<float>(shape.kv.head_dim)),
                 .window_left = shape.window_left};
  }
  return layers;
}

// Planning is left out: a model does it once for all its layers.
absl::StatusOr<double> TimeAttention(Backend& backend, const Timing& timing,
                                     const AttentionShape& shape) {
  const OperandLimits limits = {.tokens = shape.rows(),
                                .matmul_inputs = shape.cols(),
                                .vocab_size = 1,
                                .sample_rows = 1,
                                .seqs = shape.seqs,
                                .kv_len = shape.kv_len,
                                .q_heads = shape.q_heads,
                                .kv = shape.kv};
  QUIRE_RETURN_IF_ERROR(CheckAttentionSettings(
      {.q_heads = shape.q_heads, .cache = {.shape = shape.kv}},
      backend.attention_rules()));
  QUIRE_RETURN_IF_ERROR(backend.Reserve(limits));
  Operands operands(backend);
  QUIRE_ASSIGN_OR_RETURN(const auto layers,
                         PutLayers(backend, operands, shape));
  const auto attend = [&] {
    for (const AttentionParams& layer : layers) backend.Attention(layer);
    return absl::OkStatus();
  };
  backend.PlanAttention(layers.front());
  QUIRE_ASSIGN_OR_RETURN(const double seconds,
                         TimeReplays(backend, timing, attend));
  return seconds / shape.layers;
}

// Uniform, for `tokens` tokens.
std::vector<ExpertChoice> DrawChoices(const ExpertLimits& sizes, int tokens,
                                      std::minstd_rand& engine) {
  std::vector<ExpertChoice> all(sizes.count);
  for (int i = 0; i < sizes.count; ++i) all[i] = {i, 1};
  std::vector<ExpertChoice> choices;
  for (int token = 0; token < tokens; ++token) {
    std::sample(all.begin(), all.end(), std::back_inserter(choices),
                sizes.choices_a_token, engine);
  }
  return choices;
}

// The layers share their weights, but each has choices of its own.
absl::StatusOr<std::string> TimeExperts(Backend& backend, const Timing& timing,
                                        int num_layers, int tokens,
                                        const ExpertLimits& sizes) {
  const auto [count, top_k, hidden, width] = sizes;
  if (count > kMaxExperts || top_k > count || hidden % 8 != 0) {
    return InvalidArgument("TOP_K <= EXPERTS <= {}, and 8 must divide HIDDEN",
                           kMaxExperts);
  }
  QUIRE_RETURN_IF_ERROR(
      backend.Reserve({.tokens = tokens, .vocab_size = 1, .experts = sizes}));
  Operands operands(backend);
  QUIRE_ASSIGN_OR_RETURN(const PackedBatch gate_up,
                         operands.RandomWeights(count, 2 * width, hidden));
  QUIRE_ASSIGN_OR_RETURN(const PackedBatch down,
                         operands.RandomWeights(count, hidden, width));
  ExpertsParams layer = {.in = {nullptr, kDType, tokens, hidden, hidden},
                         .choices_a_token = top_k,
                         .gate_up = &gate_up,
                         .down = &down,
                         .out = {nullptr, DType::kF32, tokens, hidden, hidden}};
  const int64_t size = int64_t{tokens} * hidden;
  QUIRE_ASSIGN_OR_RETURN(layer.in.data, operands.Random(size * SizeOf(kDType)));
  QUIRE_ASSIGN_OR_RETURN(layer.out.data,
                         operands.Allocate(size * sizeof(float)));

  std::vector<ExpertsParams> layers(num_layers, layer);
  std::minstd_rand engine;
  double active = 0;
  for (ExpertsParams& each : layers) {
    const auto choices = DrawChoices(sizes, tokens, engine);
    QUIRE_ASSIGN_OR_RETURN(each.choices, operands.Put(choices));
    std::set<int> used;
    for (const ExpertChoice& choice : choices) used.insert(choice.expert);
    active += used.size();
  }
  const auto run = [&] {
    for (const ExpertsParams& each : layers) backend.Experts(each);
    return absl::OkStatus();
  };
  QUIRE_ASSIGN_OR_RETURN(const double seconds,
                         TimeReplays(backend, timing, run));
  return fmt::format(R"({{"seconds": {}, "active_experts": {}}})",
                     seconds / num_layers, active / num_layers);
}

absl::StatusOr<std::string> DescribeDevices(const CudaModule& cuda) {
  QUIRE_ASSIGN_OR_RETURN(const auto devices, cuda.Devices());
  int driver = 0;
  int runtime = 0;
  QUIRE_RETURN_IF_ERROR(ToStatus(cudaDriverGetVersion(&driver)));
  QUIRE_RETURN_IF_ERROR(ToStatus(cudaRuntimeGetVersion(&runtime)));
  const CudaDevice& first = devices.front();
  return fmt::format(
      R"({{"count": {}, "name": "{}", "architecture": {}, )"
      R"("multiprocessors": {}, "bytes": {}, "driver": {}, "runtime": {}}})",
      devices.size(), first.name, first.architecture, first.multiprocessors,
      first.memory_bytes, driver, runtime);
}

// Where the numbers of `gpu_bench attention` are. Those before kWindow are
// positive, like those of the other commands.
enum Argument : size_t {
  kLayers = 2,
  kSeqs,
  kQLen,
  kKvLen,
  kQHeads,
  kKvHeads,
  kHeadDim,
  kBlockSize,
  kKvBits,
  kWindow,
  kLatentDim,
  kArguments
};

AttentionShape ShapeOf(std::vector<int> n) {
  n.resize(kArguments);
  return {.layers = n[kLayers],
          .seqs = n[kSeqs],
          .q_len = n[kQLen],
          .kv_len = n[kKvLen],
          .q_heads = n[kQHeads],
          .kv = {.dtype = n[kKvBits] == 8 ? DType::kFp8 : kDType,
                 .block_size = n[kBlockSize],
                 .kv_heads = n[kKvHeads],
                 .head_dim = n[kHeadDim],
                 .latent_dim = n[kLatentDim]},
          .window_left = n[kWindow] == 0 ? kNoWindow : n[kWindow] - 1};
}

bool AreInRange(const std::vector<int>& n) {
  for (size_t i = 0; i < n.size(); ++i) {
    if (n[i] < (i < kWindow ? 1 : 0)) return false;
    if (i == kKvBits && n[i] != 8 && n[i] != 16) return false;
  }
  return true;
}

absl::StatusOr<std::string> Run(std::string_view command,
                                const std::vector<int>& n) {
  const bool describes = command == "devices" && n.empty();
  const bool copies = command == "copy" && n.size() == 3;
  const bool attends =
      command == "attention" && n.size() > kBlockSize && n.size() <= kArguments;
  const bool mixes = command == "experts" && n.size() == 8;
  if (!(describes || copies || attends || mixes) || !AreInRange(n)) {
    return InvalidArgument("{}", kUsage);
  }
  QUIRE_ASSIGN_OR_RETURN(const CudaModule* const cuda, LoadCudaModule());
  if (describes) return DescribeDevices(*cuda);

  QUIRE_ASSIGN_OR_RETURN(const auto backend,
                         cuda->MakeBackend({.dtype = kDType}));
  const Timing timing = {n[0], n[1]};
  if (mixes) {
    return TimeExperts(*backend, timing, n[2], n[3], {n[4], n[5], n[6], n[7]});
  }
  QUIRE_ASSIGN_OR_RETURN(const double seconds,
                         copies
                             ? TimeCopy(*backend, timing, int64_t{n[2]} << 20)
                             : TimeAttention(*backend, timing, ShapeOf(n)));
  return fmt::format(R"({{"seconds": {}}})", seconds);
}

}  // namespace
}  // namespace quire::kernels

int main(int argc, char** argv) {
  std::vector<int> numbers;
  for (int i = 2; i < argc; ++i) {
    numbers.push_back(quire::ParseNumber<int>(argv[i]).value_or(-1));
  }
  const auto json = quire::kernels::Run(argc > 1 ? argv[1] : "", numbers);
  if (!json.ok()) {
    std::cerr << quire::MessageOf(json.status()) << "\n";
    return 1;
  }
  std::cout << *json << "\n";
}
