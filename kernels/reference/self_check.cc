#include "kernels/reference/self_check.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

#include "common/rounding.h"
#include "common/status.h"
#include "kernels/reference/probe.h"
#include "kernels/reference/reference_backend.h"

namespace quire::kernels {
namespace {

constexpr int kRows = 3;
constexpr int kWidth = 136;
constexpr int kOutputs = 24;
// Row counts that reach each of a back end's matrix product kernels.
constexpr int kMaxProductRows = 17;
constexpr int kProductRows[] = {kRows, 9, kMaxProductRows};
// Deep enough for a kernel's pipeline to reuse each of its weight buffers.
constexpr int kProductDepth = 1544;
constexpr int kPrefillRows = 5;
constexpr int kPrefillKeys = 70;
constexpr int kWindowLeft = 20;
constexpr float kSoftCap = 2;
// Few enough for neighbouring ids to differ by more than the fp32 tolerance.
constexpr int kMaxTokenIds = 2000;
constexpr float kEpsilon = 1e-5F;
constexpr ExpertLimits kExperts = {
    .count = 4, .choices_per_token = 2, .hidden = kWidth, .width = 20};
// Enough for a back end to switch to its kernel for many rows per expert.
constexpr int kManyTokens = 40;

// Returns small limits, keeping the shapes and ratios that select a kernel.
OperandLimits Shrink(OperandLimits shapes) {
  const int group = shapes.q_heads / shapes.kv.kv_heads;
  shapes.kv.kv_heads = std::min(shapes.kv.kv_heads, 2);
  return {.tokens = kPrefillRows,
          .matmul_inputs = kProductDepth,
          .vocab_size = std::min(shapes.vocab_size, kMaxTokenIds),
          .sample_rows = kRows,
          .biased_outputs = kOutputs,
          .seqs = 1,
          .kv_len = std::max(shapes.kv_len, kPrefillKeys),
          .q_heads = shapes.kv.kv_heads * group,
          .kv = shapes.kv,
          .experts = shapes.experts.count > 0 ? kExperts : ExpertLimits{}};
}

int BlockCount(const OperandLimits& shapes) {
  return DivideUp(shapes.kv_len, shapes.kv.block_size);
}

// Returns enough memory for a check with one cache, with activations in f32.
int64_t MemoryBytes(const OperandLimits& shapes) {
  const int64_t heads = int64_t{2} * shapes.kv_len * shapes.kv.kv_heads +
                        int64_t{2} * shapes.tokens * shapes.q_heads;
  return BlockCount(shapes) * shapes.kv.BlockBytes() +
         heads * shapes.kv.head_dim * sizeof(float) +
         shapes.kv_len * (sizeof(int64_t) + sizeof(int32_t)) + (1 << 19);
}

KvCacheView NewCache(Probe& probe, const OperandLimits& shapes) {
  const int64_t block_bytes = shapes.kv.BlockBytes();
  KvCacheView cache = probe->ViewKvCache(
      shapes.kv, probe.Allocate(BlockCount(shapes) * block_bytes), block_bytes);
  if (shapes.kv.dtype == DType::kFp8) {
    cache.k_scale = 0.02F;
    cache.v_scale = shapes.kv.latent() ? cache.k_scale : 0.03F;
  }
  return cache;
}

absl::StatusOr<PackedMatrix> NewWeights(Probe& probe, int rows,
                                        int cols = kWidth, float scale = 1) {
  const std::vector<float> values = probe.Values(int64_t{rows} * cols, scale);
  const HostMatrix part = {values.data(), DType::kF32, rows, cols, cols};
  return probe->Pack({&part, 1});
}

absl::StatusOr<PackedBatch> NewBatch(Probe& probe, int count, int rows,
                                     int cols, float scale) {
  const std::vector<float> values = probe.Values(count * rows * cols, scale);
  std::vector<HostMatrix> parts(count);
  for (int i = 0; i < count; ++i) {
    parts[i] = {&values[i * rows * cols], DType::kF32, rows, cols, cols};
  }
  return probe->PackBatch(parts, count);
}

absl::Status RunScatter(Probe& probe, const OperandLimits&) {
  int32_t* const to = probe.Put<int32_t>({1, 2, 3});
  probe->Scatter(
      {2, probe.Put<int32_t>({4, 5}), probe.Put<int64_t>({2, 0}), to});
  for (const int32_t value : probe.Get(to, 3)) probe.Keep(value);
  return absl::OkStatus();
}

// A slot computes its last token and draws one, which the next step computes.
absl::Status RunSlots(Probe& probe, const OperandLimits&) {
  const SlotsView slots = {probe.Put<int32_t>({1}),
                           probe.Put<TokenId>({7, 8, 0}), 3};
  const auto* const seqs =
      probe.Put<BatchSequence>({{.slot = 0, .num_rows = 1, .output = 0}});
  int32_t* const out = probe.Put<int32_t>({0, 0, 0});
  auto* const cache_slots = probe.Put<int64_t>({0});
  probe->AdvanceSlots({slots, 1, seqs, probe.Put<TokenId>({9})});
  probe->PrepareBatch({.slots = slots,
                       .num_tokens = 1,
                       .row_seqs = probe.Put<int32_t>({0}),
                       .num_seqs = 1,
                       .seqs = seqs,
                       .block_size = 2,
                       .num_groups = 1,
                       .block_tables = probe.Put<BlockId>({3, 5}),
                       .token_ids = out,
                       .positions = out + 1,
                       .cache_slots = cache_slots,
                       .kv_lens = out + 2});
  for (const int32_t value : probe.Get(out, 3)) probe.Keep(value);
  probe.Keep(probe.Get(cache_slots, 1)[0]);
  return absl::OkStatus();
}

absl::Status RunEmbed(Probe& probe, const OperandLimits&) {
  QUIRE_ASSIGN_OR_RETURN(const PackedMatrix table, NewWeights(probe, 8));
  const MatrixView out = probe.Matrix(kRows, kWidth, DType::kF32);
  probe->Embed({&table, 10, probe.Put<int32_t>({17, 9, 12}), out});
  probe.Keep(out);
  return absl::OkStatus();
}

absl::Status RunGatherRows(Probe& probe, const OperandLimits&) {
  for (const DType dtype : {DType::kF32, probe->activation_dtype()}) {
    const MatrixView out = probe.Matrix(2, kWidth, dtype);
    probe->GatherRows(
        {probe.Matrix(kRows, kWidth, dtype), probe.Put<int32_t>({2, 0}), out});
    probe.Keep(out);
  }
  return absl::OkStatus();
}

absl::Status RunAddNorm(Probe& probe, const OperandLimits&) {
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    const AddNormParams params = {
        .residual = probe.Matrix(kRows, kWidth, DType::kF32),
        .delta = probe.Matrix(kRows, kWidth, DType::kF32),
        .kind = kind,
        .epsilon = kEpsilon,
        .weight = probe.Put(probe.Values(kWidth)),
        .bias =
            kind == NormKind::kRms ? nullptr : probe.Put(probe.Values(kWidth)),
        .out = probe.Activations(kRows, kWidth)};
    probe->AddNorm(params);
    probe.Keep(params.residual);
    probe.Keep(params.out);
  }
  const MatrixView in_place = probe.Matrix(kRows, kWidth, DType::kF32);
  probe->AddNorm({.residual = in_place,
                  .epsilon = kEpsilon,
                  .weight = probe.Put(probe.Values(kWidth)),
                  .out = in_place});
  probe.Keep(in_place);
  return absl::OkStatus();
}

absl::Status RunMatmul(Probe& probe, const OperandLimits&) {
  QUIRE_ASSIGN_OR_RETURN(const auto deep,
                         NewWeights(probe, kOutputs, kProductDepth, 0.125F));
  const MatrixView in = probe.Activations(kMaxProductRows, kProductDepth);
  for (const int rows : kProductRows) {
    const MatrixView out = probe.Matrix(rows, kOutputs, DType::kF32);
    probe->Matmul({.in = in.Rows(0, rows), .weights = &deep, .out = out});
    probe.Keep(out);
  }

  QUIRE_ASSIGN_OR_RETURN(const auto weights, NewWeights(probe, kOutputs));
  const float* const bias = probe.Put(probe.Values(kOutputs));
  for (const DType dtype : {DType::kF32, probe->activation_dtype()}) {
    for (const int rows : {kRows, kMaxProductRows}) {
      const MatrixView out = probe.Matrix(rows, kOutputs, dtype);
      probe->Matmul({in.Rows(0, rows).Cols(0, kWidth), &weights, bias, out});
      probe.Keep(out);
    }
  }
  return absl::OkStatus();
}

absl::Status RunHeadMatmul(Probe& probe, const OperandLimits&) {
  constexpr int kSpare = 8;
  QUIRE_ASSIGN_OR_RETURN(const auto weights,
                         NewBatch(probe, 2, kOutputs, kWidth, 1));
  const MatrixView out = probe.Activations(kRows, 2 * (kOutputs + kSpare));
  probe->HeadMatmul(
      {probe.Activations(kRows, 2 * (kWidth + kSpare)), &weights, out});
  probe.Keep(out);
  return absl::OkStatus();
}

absl::Status RunSoftCap(Probe& probe, const OperandLimits&) {
  const MatrixView logits = probe.Matrix(kRows, kWidth, DType::kF32, 8);
  probe->SoftCap({logits, kSoftCap});
  probe.Keep(logits);
  return absl::OkStatus();
}

absl::Status RunActivation(Probe& probe, const OperandLimits&) {
  for (const bool gated : {false, true}) {
    const MatrixView x = probe.Activations(kRows, kWidth, 4);
    probe->Activation(
        {.kind = gated ? ActivationKind::kSilu : ActivationKind::kGeluTanh,
         .in = x,
         .multiplier = gated ? probe.Activations(kRows, kWidth) : MatrixView{},
         .out = x});
    probe.Keep(x);
  }
  return absl::OkStatus();
}

absl::Status RunRoute(Probe& probe, const OperandLimits& shapes) {
  if (shapes.experts.count == 0) return absl::OkStatus();
  for (const RoutingRule& rule :
       {RoutingRule{.experts = 8, .top_k = 2, .renormalize = true},
        RoutingRule{.experts = 72,
        .top_k = 6,
        .shared = 2,
        .groups = 8,
        .top_groups = 3,
        .scale = 4}}) {
    const int count = kRows * rule.choices();
    ExpertChoice* const choices = probe.Put(std::vector<ExpertChoice>(count));
    probe->Route({probe.Matrix(kRows, rule.experts, DType::kF32, 4), rule,
                  probe.Put<int64_t>({5, -1, 0}), choices});
    for (const ExpertChoice& choice : probe.Get(choices, count)) {
      probe.Keep(choice.expert);
      probe.Keep(choice.weight);
    }
  }
  return absl::OkStatus();
}

absl::Status RunExperts(Probe& probe, const OperandLimits& shapes) {
  if (shapes.experts.count == 0) return absl::OkStatus();
  QUIRE_ASSIGN_OR_RETURN(
      const auto gate_up,
      NewBatch(probe, kExperts.count, 2 * kExperts.width, kWidth, 0.25F));
  QUIRE_ASSIGN_OR_RETURN(
      const auto down,
      NewBatch(probe, kExperts.count, kWidth, kExperts.width, 0.25F));
  for (const int tokens : {kRows, kManyTokens}) {
    std::vector<ExpertChoice> choices;
    for (int token = 0; token < tokens; ++token) {
      choices.insert(choices.end(), {{3, 0.75F}, {token % 2, 0.25F}});
    }
    const MatrixView out = probe.Matrix(tokens, kWidth, DType::kF32);
    probe->Experts({.in = probe.Activations(tokens, kWidth),
                    .choices = probe.Put(choices),
                    .choices_per_token = kExperts.choices_per_token,
                    .gate_up = &gate_up,
                    .down = &down,
                    .out = out});
    probe.Keep(out);
  }
  return absl::OkStatus();
}

absl::Status RunRotations(Probe& probe, const OperandLimits& shapes) {
  const MatrixView out = probe.Matrix(kRows, shapes.kv.head_dim, DType::kF32);
  probe->Rotations({.positions = probe.Put<int32_t>({0, 7, 30000}),
                    .frequencies = probe.Put(probe.Values(out.cols / 2)),
                    .out = out});
  probe.Keep(out);
  return absl::OkStatus();
}

void KeepToken(Probe& probe, const KvCacheView& cache, int64_t slot) {
  const KvShape& kv = cache.shape;
  const int64_t offset =
      cache.Offset(slot / kv.block_size, slot % kv.block_size, 0);
  for (void* const base : {cache.keys, cache.values}) {
    probe.Keep({static_cast<std::byte*>(base) + offset * SizeOf(kv.dtype),
                kv.dtype, kv.kv_heads, kv.head_dim, cache.head_stride});
  }
}

absl::Status RunRopeStore(Probe& probe, const OperandLimits& shapes) {
  const KvShape& kv = shapes.kv;
  if (kv.latent()) return absl::OkStatus();
  const std::vector<int64_t> slots = {shapes.kv_len - 1, 0, 1};
  for (const bool normed : {false, true}) {
    const float* norm = normed ? probe.Put(probe.Values(kv.head_dim)) : nullptr;
    const RopeStoreParams params = {
        .q = probe.Activations(kRows, shapes.q_heads * kv.head_dim),
        .k = probe.Activations(kRows, kv.kv_heads * kv.head_dim),
        .v = probe.Activations(kRows, kv.kv_heads * kv.head_dim),
        .q_norm = norm,
        // An inexact key could round to either of two FP8 numbers, far apart.
        .k_norm = kv.dtype == DType::kFp8 ? nullptr : norm,
        .norm_epsilon = kEpsilon,
        .rotations = probe.Matrix(kRows, kv.head_dim, DType::kF32),
        .cache = NewCache(probe, shapes),
        .cache_slots = probe.Put(slots)};
    probe->RopeStore(params);
    probe.Keep(params.q);
    for (const int64_t slot : slots) KeepToken(probe, params.cache, slot);
  }
  return absl::OkStatus();
}

// Returns a chain that ends at its second product. The values are small, since
// a back end that does not fuse the chain rounds them several times.
MatmulChainParams NewChain(Probe& probe, const PackedMatrix& first,
                           const PackedMatrix& second, const MatrixView& out) {
  const int rows = out.rows;
  const AddNormParams norm = {
      .residual = probe.Matrix(rows, kWidth, DType::kF32, 4),
      .delta = probe.Matrix(rows, kWidth, DType::kF32),
      .epsilon = kEpsilon,
      .weight = probe.Put(probe.Values(kWidth)),
      .out = probe.Activations(rows, kWidth)};
  return {.delta = {{.in = probe.Activations(rows, first.cols),
                     .weights = &first,
                     .out = norm.delta}},
          .norm = norm,
          .matmul = {{.in = norm.out, .weights = &second, .out = out}}};
}

absl::Status RunMlpChain(Probe& probe, const OperandLimits&) {
  QUIRE_ASSIGN_OR_RETURN(const auto first, NewWeights(probe, kWidth, kOutputs));
  QUIRE_ASSIGN_OR_RETURN(const auto second,
                         NewWeights(probe, 2 * kOutputs, kWidth, 0.125F));
  for (const int rows : kProductRows) {
    const MatrixView mlp = probe.Activations(rows, second.rows);
    MatmulChainParams chain = NewChain(probe, first, second, mlp);
    const MatrixView gate = mlp.Cols(0, kOutputs);
    chain.activation = {
        .in = gate, .multiplier = mlp.Cols(kOutputs, kOutputs), .out = gate};
    probe->MatmulChain(chain);
    probe.Keep(chain.norm.residual);
    probe.Keep(gate);
  }
  return absl::OkStatus();
}

absl::Status RunAttentionChain(Probe& probe, const OperandLimits& shapes) {
  const KvShape& kv = shapes.kv;
  if (kv.latent()) return absl::OkStatus();
  const int q_width = shapes.q_heads * kv.head_dim;
  const int kv_width = kv.kv_heads * kv.head_dim;
  QUIRE_ASSIGN_OR_RETURN(const auto first, NewWeights(probe, kWidth, kOutputs));
  QUIRE_ASSIGN_OR_RETURN(
      const auto second,
      NewWeights(probe, q_width + 2 * kv_width, kWidth, 0.125F));
  const std::vector<int64_t> slots = {shapes.kv_len - 1, 0, 1};
  const MatrixView qkv = probe.Activations(kRows, second.rows);
  MatmulChainParams chain = NewChain(probe, first, second, qkv);
  const RopeStoreParams rope_store = {
      .q = qkv.Cols(0, q_width),
      .k = qkv.Cols(q_width, kv_width),
      .v = qkv.Cols(q_width + kv_width, kv_width),
      .rotations = probe.Matrix(kRows, kv.head_dim, DType::kF32, 0.5F),
      .cache = NewCache(probe, shapes),
      .cache_slots = probe.Put(slots)};
  chain.rope_store = rope_store;
  probe->MatmulChain(chain);
  probe.Keep(rope_store.q);
  // As with RopeStore, FP8 is too coarse to compare after a norm.
  if (kv.dtype == DType::kFp8) return absl::OkStatus();
  for (const int64_t slot : slots) KeepToken(probe, rope_store.cache, slot);
  return absl::OkStatus();
}

absl::Status RunLatentStore(Probe& probe, const OperandLimits& shapes) {
  const KvShape& kv = shapes.kv;
  const int rotary = kv.rotary_key_dim();
  if (!kv.latent()) return absl::OkStatus();
  const std::vector<int64_t> slots = {shapes.kv_len - 1, 0, 1};
  const LatentStoreParams params = {
      .projected_q = probe.Activations(kRows, shapes.q_heads * kv.head_dim),
      .q = probe.Activations(kRows, shapes.q_heads * kv.head_dim),
      .k = probe.Activations(kRows, kv.head_dim),
      .latent_norm = probe.Put(probe.Values(kv.latent_dim)),
      .norm_epsilon = kEpsilon,
      .rotations = probe.Matrix(kRows, rotary, DType::kF32),
      .cache = NewCache(probe, shapes),
      .cache_slots = probe.Put(slots)};
  probe->LatentStore(params);
  probe.Keep(params.q);
  const KvCacheView& cache = params.cache;
  const auto keep = [&](void* base, int64_t offset, int count) {
    probe.Keep({static_cast<std::byte*>(base) + offset * SizeOf(kv.dtype),
                kv.dtype, 1, count, count});
  };
  for (const int64_t slot : slots) {
    const auto [block, token] = std::div(slot, int64_t{kv.block_size});
    keep(cache.rotary_keys, cache.RotaryOffset(block, token), rotary);
    // As with RopeStore, FP8 is too coarse to compare after a norm.
    if (kv.dtype == DType::kFp8) continue;
    keep(cache.keys, cache.Offset(block, token, 0), kv.latent_dim);
  }
  return absl::OkStatus();
}

// Stores a token in each of `slots`.
void FillCache(Probe& probe, const KvCacheView& cache,
               const std::vector<int64_t>& slots) {
  const KvShape& kv = cache.shape;
  const MatrixView keys =
      probe.Activations(slots.size(), kv.kv_heads * kv.head_dim);
  if (kv.latent()) {
    probe->AppendKv({.k = keys, .cache = cache, .slots = probe.Put(slots)});
    return;
  }
  probe->RopeStore({.q = keys.Cols(0, 0),
                    .k = keys,
                    .v = probe.Activations(keys.rows, keys.cols),
                    .cache = cache,
                    .cache_slots = probe.Put(slots)});
}

// Attends over one sequence, whose blocks lie in reverse order: plainly, then
// with a window, and then with a soft cap too.
absl::Status RunAttention(Probe& probe, const OperandLimits& shapes, int q_len,
                          int kv_len) {
  const KvShape& kv = shapes.kv;
  std::vector<int32_t> table(BlockCount(shapes));
  std::iota(table.rbegin(), table.rend(), 0);
  std::vector<int64_t> slots(kv_len);
  for (int i = 0; i < kv_len; ++i) {
    slots[i] =
        int64_t{table[i / kv.block_size]} * kv.block_size + i % kv.block_size;
  }
  const KvCacheView cache = NewCache(probe, shapes);
  FillCache(probe, cache, slots);

  // Large queries make the softmax sharp, so that a wrong key shows.
  AttentionParams params = {
      .q = probe.Activations(q_len, shapes.q_heads * kv.head_dim, 8),
      .out = probe.Activations(q_len, shapes.q_heads * kv.value_dim()),
      .q_heads = shapes.q_heads,
      .cache = cache,
      .batch = {.num_seqs = 1,
                .q_starts = probe.Put<int32_t>({0, q_len}),
                .kv_lens = probe.Put<int32_t>({kv_len}),
                .block_tables = probe.Put(table),
                .block_table_stride = std::ssize(table),
                .only_decodes = q_len == 1},
      .scale = 1 / std::sqrt(static_cast<float>(kv.head_dim))};
  for (const int window_left : {kNoWindow, kWindowLeft}) {
    params.window_left = window_left;
    probe->PlanAttention(params);
    probe->Attention(params);
    probe.Keep(params.out);
  }
  params.soft_cap = kSoftCap;
  probe->Attention(params);
  probe.Keep(params.out);
  return absl::OkStatus();
}

absl::Status RunDecode(Probe& probe, const OperandLimits& shapes) {
  return RunAttention(probe, shapes, 1, shapes.kv_len);
}

absl::Status RunPrefill(Probe& probe, const OperandLimits& shapes) {
  return RunAttention(probe, shapes, kPrefillRows, kPrefillKeys);
}

absl::Status RunSample(Probe& probe, const OperandLimits& shapes) {
  const TokenId last = shapes.vocab_size - 1;
  std::vector<SampleRow> rows(kRows,
                              {.history = probe.Put<TokenId>({0, last, last}),
                               .length = 3,
                               .prompt_length = 1,
                               .top_logprobs = 3});
  rows[0].knobs = {.frequency_penalty = 0.5F, .temperature = 0};
  rows[1].knobs = {.seed = 1};
  rows[2].knobs = {.temperature = 0.7F, .top_k = 40, .top_p = 0.9F, .seed = 2};
  rows[2].mask = probe.Put(
      std::vector<uint32_t>(MaskWords(shapes.vocab_size), 0x9E3779B9));
  const SampleParams params = {
      .logits = probe.Matrix(kRows, shapes.vocab_size, DType::kF32, 8),
      .rows = probe.Put(rows),
      .tokens = probe.Put(std::vector<TokenId>(kRows, -1)),
      .reports = probe.Put(std::vector<SampleReport>(kRows))};
  probe->Sample(params);
  for (const TokenId token : probe.Get(params.tokens, kRows)) probe.Keep(token);
  for (const SampleReport& report : probe.Get(params.reports, kRows)) {
    probe.Keep(report.logprob);
    probe.Keep(report.top_tokens[0]);
    probe.Keep(report.top_logprobs[0]);
  }
  return absl::OkStatus();
}

struct KernelCheck {
  std::string_view kernel;
  absl::Status (*run)(Probe&, const OperandLimits&);
  bool rounds_to_activations = false;
};

// RopeStore comes before attention, which relies on it.
constexpr KernelCheck kChecks[] = {
    {"Scatter", RunScatter},
    {"AdvanceSlots or PrepareBatch", RunSlots},
    {"Embed", RunEmbed},
    {"GatherRows", RunGatherRows},
    {"AddNorm", RunAddNorm, true},
    {"Matmul", RunMatmul, true},
    {"HeadMatmul", RunHeadMatmul, true},
    {"Activation", RunActivation, true},
    {"Route", RunRoute},
    {"Experts", RunExperts, true},
    {"SoftCap", RunSoftCap},
    {"Rotations", RunRotations},
    {"RopeStore", RunRopeStore, true},
    {"MatmulChain (MLP)", RunMlpChain, true},
    {"MatmulChain (attention)", RunAttentionChain, true},
    {"LatentStore", RunLatentStore, true},
    {"Attention (decode)", RunDecode, true},
    {"Attention (prefill)", RunPrefill, true},
    {"Sample", RunSample}};

absl::StatusOr<std::vector<float>> Run(const KernelCheck& check,
                                       Backend& backend,
                                       const OperandLimits& shapes) {
  // RopeStore's check has two caches.
  const size_t bytes = 2 * MemoryBytes(shapes);
  QUIRE_ASSIGN_OR_RETURN(const Buffer memory, backend.Allocate(bytes));
  Probe probe(backend, {memory.get(), bytes});
  QUIRE_RETURN_IF_ERROR(check.run(probe, shapes));
  return probe.Results();
}

// Returns a few ulps of `dtype`. For values above 1 the tolerance is relative.
float Tolerance(DType dtype) {
  if (dtype == DType::kF32) return 1e-4F;
  return dtype == DType::kF16 ? 0x1p-8F : 0x1p-6F;
}

absl::Status Compare(const KernelCheck& check, Backend& backend,
                     Backend& reference, const OperandLimits& shapes) {
  QUIRE_ASSIGN_OR_RETURN(const auto actual, Run(check, backend, shapes));
  QUIRE_ASSIGN_OR_RETURN(const auto expected, Run(check, reference, shapes));
  const float tolerance = Tolerance(
      check.rounds_to_activations ? backend.activation_dtype() : DType::kF32);
  for (size_t i = 0; i < expected.size(); ++i) {
    const float bound = tolerance * std::max(1.0F, std::abs(expected[i]));
    if (std::abs(actual[i] - expected[i]) <= bound) continue;
    return FailedPrecondition("value {} is {}, and the reference gives {}", i,
                              actual[i], expected[i]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckAgainstReference(Backend& backend,
                                   const OperandLimits& shapes) {
  const OperandLimits small = Shrink(shapes);
  const std::unique_ptr<Backend> reference = MakeReferenceBackend();
  OperandLimits reserved = small;
  reserved.tokens = small.kv_len;  // Filling a cache is one operation.
  QUIRE_RETURN_IF_ERROR(backend.Reserve(reserved));
  QUIRE_RETURN_IF_ERROR(reference->Reserve(reserved));
  for (const KernelCheck& check : kChecks) {
    QUIRE_RETURN_IF_ERROR(
        WithContext(Compare(check, backend, *reference, small),
                    fmt::format("the kernel {} fails its start-up check on {}",
                                check.kernel, backend.Describe())));
  }
  return absl::OkStatus();
}

}  // namespace quire::kernels
