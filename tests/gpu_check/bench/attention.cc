#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "common/rounding.h"
#include "tests/gpu_check/bench/operands.h"
#include "tests/gpu_check/bench/operations.h"

namespace quire::gpu_check {
namespace {

// Each layer has a cache of its own, so none is still in L2 at its next turn.
struct AttentionShape {
  int layers = 0;
  int seqs = 0;
  int q_len = 0;
  int kv_len = 0;
  int q_heads = 0;
  kernels::KvShape kv;
  int window_left = kernels::kNoWindow;

  int rows() const { return seqs * q_len; }
  int cols() const { return q_heads * kv.head_dim; }
  int out_cols() const { return q_heads * kv.value_dim(); }
  int table_width() const { return DivideUp(kv_len, kv.block_size); }
};

absl::StatusOr<AttentionShape> ShapeOf(const Command& command) {
  enum {
    kLayers,
    kSeqs,
    kQLen,
    kKvLen,
    kQHeads,
    kKvHeads,
    kHeadDim,
    kBlockSize,
    kKvBits,
    kWindow,
    kLatentDim
  };
  const int bits = command[kKvBits];
  if (bits != 0 && bits != 8 && bits != 16) {
    return InvalidArgument("KV_BITS must be 8 or 16");
  }
  return AttentionShape{
      .layers = command[kLayers],
      .seqs = command[kSeqs],
      .q_len = command[kQLen],
      .kv_len = command[kKvLen],
      .q_heads = command[kQHeads],
      .kv = {.dtype = bits == 8 ? kernels::DType::kFp8 : kDType,
             .block_size = command[kBlockSize],
             .kv_heads = command[kKvHeads],
             .head_dim = command[kHeadDim],
             .latent_dim = command[kLatentDim]},
      .window_left =
          command[kWindow] == 0 ? kernels::kNoWindow : command[kWindow] - 1};
}

// Its blocks lie in random order, as in a pool that has been in use.
absl::StatusOr<kernels::AttentionBatch> PutBatch(Operands& operands,
                                                 const AttentionShape& shape) {
  std::vector<int32_t> tables(shape.seqs * shape.table_width());
  std::iota(tables.begin(), tables.end(), 0);
  std::shuffle(tables.begin(), tables.end(), std::minstd_rand());
  std::vector<int32_t> q_starts(shape.seqs + 1);
  for (int seq = 0; seq <= shape.seqs; ++seq) q_starts[seq] = seq * shape.q_len;
  const std::vector<int32_t> kv_lens(shape.seqs, shape.kv_len);

  kernels::AttentionBatch batch = {.num_seqs = shape.seqs,
                                   .block_table_stride = shape.table_width(),
                                   .only_decodes = shape.q_len == 1};
  QUIRE_ASSIGN_OR_RETURN(batch.q_starts, operands.Put(q_starts));
  QUIRE_ASSIGN_OR_RETURN(batch.kv_lens, operands.Put(kv_lens));
  QUIRE_ASSIGN_OR_RETURN(batch.block_tables, operands.Put(tables));
  return batch;
}

// The layers share a pool block by block, as a worker's do.
absl::StatusOr<std::vector<kernels::AttentionParams>> PutLayers(
    const kernels::Backend& backend, Operands& operands,
    const AttentionShape& shape) {
  const int64_t block_bytes = shape.layers * shape.kv.BlockBytes();
  QUIRE_ASSIGN_OR_RETURN(const kernels::MatrixView q,
                         operands.RandomMatrix(shape.rows(), shape.cols()));
  QUIRE_ASSIGN_OR_RETURN(const kernels::MatrixView out,
                         operands.Matrix(shape.rows(), shape.out_cols()));
  QUIRE_ASSIGN_OR_RETURN(const kernels::AttentionBatch batch,
                         PutBatch(operands, shape));
  QUIRE_ASSIGN_OR_RETURN(
      std::byte* const pool,
      operands.Random(block_bytes * shape.seqs * shape.table_width(),
                      shape.kv.dtype));

  std::vector<kernels::AttentionParams> layers(shape.layers);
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

}  // namespace

// Planning is left out: a model does it once for all its layers.
absl::StatusOr<std::string> TimeAttention(kernels::Backend& backend,
                                          const Timing& timing,
                                          const Command& command) {
  QUIRE_ASSIGN_OR_RETURN(const AttentionShape shape, ShapeOf(command));
  const kernels::OperandLimits limits = {.tokens = shape.rows(),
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
  backend.PlanAttention(layers.front());
  return AsJson(TimeAsGraph(backend, timing, shape.layers,
                            [&](int i) { backend.Attention(layers[i]); }));
}

}  // namespace quire::gpu_check
