#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/kv_range.h"
#include "kernels/reference/operations.h"

namespace quire::kernels {
namespace {

void NormAndRotate(const RopeStoreParams& params, int row, const float* norm,
                   float* head) {
  const int head_dim = params.cache.shape.head_dim;
  std::vector<double> x(head, head + head_dim);
  if (norm != nullptr) {
    double squares = 0;
    for (const double value : x) squares += value * value;
    const double rms = std::sqrt(squares / head_dim + params.norm_epsilon);
    for (int d = 0; d < head_dim; ++d) x[d] *= norm[d] / rms;
  }
  std::copy(x.begin(), x.end(), head);
  const int half = params.rotations.empty() ? 0 : params.rotations.cols / 2;
  for (int d = 0; d < half; ++d) {
    const double cos = params.rotations.Row(row)[d];
    const double sin = params.rotations.Row(row)[half + d];
    head[d] = x[d] * cos - x[half + d] * sin;
    head[half + d] = x[half + d] * cos + x[d] * sin;
  }
}

// A token's position in the cache.
struct Slot {
  int64_t block = 0;
  int64_t token = 0;
};

Slot SlotAt(const KvShape& shape, int64_t index) {
  return {index / shape.block_size, index % shape.block_size};
}

Slot SlotOf(const KvShape& shape, const AttentionBatch& batch, int seq,
            int position) {
  const int32_t* table = batch.block_tables + seq * batch.block_table_stride;
  return {table[position / shape.block_size], position % shape.block_size};
}

// Calls `visit(seq, row, position)` for the query rows that are not padding.
template <typename Visit>
void ForEachRow(const AttentionBatch& batch, Visit visit) {
  for (int seq = 0; seq < batch.num_seqs; ++seq) {
    if (batch.kv_lens[seq] == 0) continue;
    for (int row = batch.q_starts[seq]; row < batch.q_starts[seq + 1]; ++row) {
      visit(seq, row, batch.kv_lens[seq] - (batch.q_starts[seq + 1] - row));
    }
  }
}

// Returns the buffer and index of element `d` of a key.
std::pair<void*, int64_t> KeyElement(const KvCacheView& cache, Slot slot,
                                     int head, int d) {
  const int first_rotary = cache.shape.value_dim();
  if (d < first_rotary) {
    return {cache.keys, cache.Offset(slot.block, slot.token, head) + d};
  }
  return {cache.rotary_keys,
          cache.RotaryOffset(slot.block, slot.token) + d - first_rotary};
}

// `saturated` is as in RopeStoreParams.
void StoreToken(const KvCacheView& cache, Slot slot, const MatrixView& k,
                const MatrixView& v, int row, uint64_t* saturated = nullptr) {
  const KvShape& shape = cache.shape;
  const auto store = [&](float value, void* data, int64_t index) {
    if (saturated != nullptr && HasNarrowRange(shape.dtype) &&
        std::abs(value) > RangeOf(shape.dtype)) {
      ++*saturated;
      if (shape.dtype == DType::kF16) value = NAN;
    }
    StoreElement(value, data, shape.dtype, index);
  };
  for (int head = 0; head < shape.kv_heads; ++head) {
    for (int d = 0; d < shape.head_dim; ++d) {
      const int col = head * shape.head_dim + d;
      const auto [data, index] = KeyElement(cache, slot, head, d);
      store(k.Row(row)[col] / cache.k_scale, data, index);
      if (shape.latent()) continue;
      store(v.Row(row)[col] / cache.v_scale, cache.values, index);
    }
  }
}

// Applies fused RoPE, if it is on, to a head of q or k.
void Rotate(const AttentionParams& params, const int32_t* offsets, int seq,
            int position, std::vector<double>& head) {
  const FusedRope& rope = params.rope;
  if (!rope.enabled()) return;
  const int dim = RopeDim(params.cache.shape);
  double* const x = head.data() + head.size() - dim;
  const bool interleaved = rope.pairs == RopePairs::kInterleaved;
  const double offset = offsets == nullptr ? 0 : offsets[seq];
  for (int pair = 0; pair < dim / 2; ++pair) {
    double& a = x[interleaved ? 2 * pair : pair];
    double& b = x[interleaved ? 2 * pair + 1 : pair + dim / 2];
    const double angle = (position + offset) * RopeFrequency(rope, dim, pair);
    const double rotated_a = a * std::cos(angle) - b * std::sin(angle);
    b = b * std::cos(angle) + a * std::sin(angle);
    a = rotated_a;
  }
}

struct Token {
  int position = 0;
  std::vector<double> key;
  std::vector<double> value;
};

// Returns the live tokens of a sequence and kv-head, scaled and rotated.
std::vector<Token> LoadTokens(const AttentionParams& params, int seq,
                              int kv_head) {
  const KvCacheView& cache = params.cache;
  const KvShape& shape = cache.shape;
  const AttentionBatch& batch = params.batch;
  const int64_t first_query =
      batch.kv_lens[seq] - (batch.q_starts[seq + 1] - batch.q_starts[seq]);
  const int first =
      params.window_left == kNoWindow
          ? 0
          : std::max<int64_t>(first_query - params.window_left, 0);
  std::vector<Token> tokens;
  for (int j = first; j < batch.kv_lens[seq]; ++j) {
    const Slot slot = SlotOf(shape, batch, seq, j);
    Token token{j, std::vector<double>(shape.head_dim),
                std::vector<double>(shape.value_dim())};
    for (int d = 0; d < shape.head_dim; ++d) {
      const auto [data, index] = KeyElement(cache, slot, kv_head, d);
      token.key[d] =
          double{cache.k_scale} * LoadElement(data, shape.dtype, index);
      if (d >= shape.value_dim()) continue;
      token.value[d] =
          double{cache.v_scale} * LoadElement(cache.values, shape.dtype, index);
    }
    Rotate(params, params.rope.k_offsets, seq, j, token.key);
    tokens.push_back(std::move(token));
  }
  return tokens;
}

// One head of one row of q.
struct Query {
  int seq = 0;
  int row = 0;
  int position = 0;
  int head = 0;
};

bool Sees(const AttentionParams& params, const Query& query, int key) {
  if (params.causal && key > query.position) return false;
  if (params.window_left != kNoWindow &&
      query.position - key > params.window_left) {
    return false;
  }
  return params.mask.bits == nullptr || params.mask.Keeps(query.row, key);
}

double Logit(const AttentionParams& params, const Query& query, int key,
             double dot) {
  double x = params.scale * dot;
  if (params.soft_cap != 0)
    x = params.soft_cap * std::tanh(x / params.soft_cap);
  if (params.alibi_slopes != nullptr) {
    x -= double{params.alibi_slopes[query.head]} * (query.position - key);
  }
  return x;
}

double LogSumExp(const std::vector<double>& logits, double sink) {
  double largest = sink;
  for (const double logit : logits) largest = std::max(largest, logit);
  if (largest == -INFINITY) return largest;
  double total = std::exp(sink - largest);
  for (const double logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

void Attend(const AttentionParams& params, const Query& query,
            const std::vector<Token>& tokens) {
  const KvShape& shape = params.cache.shape;
  const float* const given =
      params.q.Row(query.row) + query.head * shape.head_dim;
  std::vector<double> q(given, given + shape.head_dim);
  Rotate(params, params.rope.q_offsets, query.seq, query.position, q);

  std::vector<const Token*> visible;
  std::vector<double> logits;
  for (const Token& token : tokens) {
    if (!Sees(params, query, token.position)) continue;
    visible.push_back(&token);
    logits.push_back(
        Logit(params, query, token.position,
              std::inner_product(q.begin(), q.end(), token.key.begin(), 0.0)));
  }

  const double lse =
      LogSumExp(logits, params.sinks ? params.sinks[query.head] : -INFINITY);
  std::vector<double> sums(shape.value_dim());
  for (size_t j = 0; j < visible.size(); ++j) {
    const double weight =
        params.sigmoid ? 1 / (1 + std::exp(-(logits[j] + params.sigmoid_bias)))
                       : std::exp(logits[j] - lse);
    for (size_t d = 0; d < sums.size(); ++d) {
      sums[d] += weight * visible[j]->value[d];
    }
  }
  std::copy(sums.begin(), sums.end(),
            params.out.Row(query.row) + query.head * shape.value_dim());
  if (!params.lse.empty()) params.lse.Row(query.row)[query.head] = lse;
}

}  // namespace

void ReferenceRopeStore(const RopeStoreParams& params) {
  const KvShape& shape = params.cache.shape;
  for (int row = 0; row < params.q.rows; ++row) {
    for (int col = 0; col < params.q.cols; col += shape.head_dim) {
      NormAndRotate(params, row, params.q_norm, params.q.Row(row) + col);
    }
    if (params.cache_slots[row] < 0) continue;
    for (int col = 0; col < params.k.cols; col += shape.head_dim) {
      NormAndRotate(params, row, params.k_norm, params.k.Row(row) + col);
    }
    StoreToken(params.cache, SlotAt(shape, params.cache_slots[row]), params.k,
               params.v, row, params.saturated);
  }
}

void ReferenceLatentStore(const LatentStoreParams& params) {
  const KvShape& shape = params.cache.shape;
  const int heads = params.q.cols / shape.head_dim;
  const int rotary = shape.rotary_key_dim();
  for (int row = 0; row < params.k.rows; ++row) {
    const auto rotate = [&](const float* from, float* to) {
      const float* rotation = params.rotations.Row(row);
      for (int d = 0; d < rotary; d += 2) {
        const std::complex<double> turned =
            std::complex<double>(from[d], from[d + 1]) *
            std::complex<double>(rotation[d / 2], rotation[(rotary + d) / 2]);
        to[d] = turned.real();
        to[d + 1] = turned.imag();
      }
    };
    for (int head = 0; head < heads; ++head) {
      const int end = (head + 1) * (params.projected_q.cols / heads);
      rotate(params.projected_q.Row(row) + end - rotary,
             params.q.Row(row) + head * shape.head_dim + shape.latent_dim);
    }
    if (params.cache_slots[row] < 0) continue;
    float* const k = params.k.Row(row);
    const double squares = std::inner_product(k, k + shape.latent_dim, k, 0.0);
    const double rms =
        std::sqrt(squares / shape.latent_dim + params.norm_epsilon);
    for (int d = 0; d < shape.latent_dim; ++d) {
      k[d] *= params.latent_norm[d] / rms;
    }
    rotate(k + shape.latent_dim, k + shape.latent_dim);
    StoreToken(params.cache, SlotAt(shape, params.cache_slots[row]), params.k,
               {}, row, params.saturated);
  }
}

void ReferenceAppendKv(const AppendKvParams& params) {
  const KvShape& shape = params.cache.shape;
  if (params.slots == nullptr) {
    ForEachRow(params.batch, [&](int seq, int row, int position) {
      StoreToken(params.cache, SlotOf(shape, params.batch, seq, position),
                 params.k, params.v, row);
    });
    return;
  }
  for (int row = 0; row < params.k.rows; ++row) {
    if (params.slots[row] < 0) continue;
    StoreToken(params.cache, SlotAt(shape, params.slots[row]), params.k,
               params.v, row);
  }
}

void ReferenceAttention(const AttentionParams& params) {
  if (!params.new_k.empty()) ReferenceAppendKv(params.Append());
  const int kv_heads = params.cache.shape.kv_heads;
  const int group = params.q_heads / kv_heads;
  for (int kv_head = 0; kv_head < kv_heads; ++kv_head) {
    std::vector<Token> tokens;
    ForEachRow(params.batch, [&](int seq, int row, int position) {
      if (row == params.batch.q_starts[seq]) {
        tokens = LoadTokens(params, seq, kv_head);
      }
      for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
        Attend(params, {seq, row, position, head}, tokens);
      }
    });
  }
}

}  // namespace quire::kernels
