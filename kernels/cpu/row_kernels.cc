#include "kernels/cpu/row_kernels.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "kernels/cpu/attention/kv_tiles.h"
#include "kernels/kv_range.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/row_kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/exp-inl.h"
#include "kernels/cpu/simd_dispatch.h"
#include "kernels/cpu/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {
namespace {

float Mean(const float* x, int size) {
  Floats sum = hn::Zero(kF32);
  for (int i = 0; i < size; i += kLanes) {
    sum = hn::Add(sum, LoadUpTo(x + i, size - i));
  }
  return SumLanes(sum) / size;
}

// out = (x - mean) / rms(x - mean) * weight + bias. `out` may be `x`.
void Normalize(const float* x, int size, float mean, float epsilon,
               const float* weight, const float* bias, float* out) {
  const Floats center = hn::Set(kF32, mean);
  Floats squares = hn::Zero(kF32);
  for (int i = 0; i < size; i += kLanes) {
    Floats centered = hn::Sub(LoadUpTo(x + i, size - i), center);
    if (size - i < kLanes) {
      centered = hn::IfThenElseZero(hn::FirstN(kF32, size - i), centered);
    }
    squares = hn::MulAdd(centered, centered, squares);
  }
  const Floats scale =
      hn::Set(kF32, 1 / std::sqrt(SumLanes(squares) / size + epsilon));
  for (int i = 0; i < size; i += kLanes) {
    const int left = size - i;
    const Floats unit = hn::Mul(hn::Sub(LoadUpTo(x + i, left), center), scale);
    Floats y = hn::Mul(unit, LoadUpTo(weight + i, left));
    if (bias != nullptr) y = hn::Add(y, LoadUpTo(bias + i, left));
    StoreUpTo(y, out + i, left);
  }
}

void AddNormRow(const AddNormParams& params, int row) {
  const int size = params.residual.cols;
  float* x = params.residual.Row(row);
  if (!params.delta.empty()) {
    const float* delta = params.delta.Row(row);
    for (int i = 0; i < size; i += kLanes) {
      const int left = size - i;
      StoreUpTo(hn::Add(LoadUpTo(x + i, left), LoadUpTo(delta + i, left)),
                x + i, left);
    }
  }
  const float mean = params.kind == NormKind::kLayer ? Mean(x, size) : 0;
  Normalize(x, size, mean, params.epsilon, params.weight, params.bias,
            params.out.Row(row));
}

void NormAndRotate(const RopeStoreParams& params, int row, const float* norm,
                   float* head) {
  if (norm != nullptr) {
    Normalize(head, params.cache.shape.head_dim, 0, params.norm_epsilon, norm,
              nullptr, head);
  }
  if (params.rotations.empty()) return;
  const int half = params.rotations.cols / 2;
  const float* rotation = params.rotations.Row(row);
  for (int i = 0; i < half; i += kLanes) {
    const int left = half - i;
    const Floats cos = LoadUpTo(rotation + i, left);
    const Floats sin = LoadUpTo(rotation + half + i, left);
    const Floats x = LoadUpTo(head + i, left);
    const Floats y = LoadUpTo(head + half + i, left);
    StoreUpTo(hn::NegMulAdd(y, sin, hn::Mul(x, cos)), head + i, left);
    StoreUpTo(hn::MulAdd(x, sin, hn::Mul(y, cos)), head + half + i, left);
  }
}

// `saturated` is as in RopeStoreParams.
template <DType kDType>
void RoundHead(const float* from, int size, float scale, uint64_t* saturated,
               Stored<kDType>* to) {
  for (int d = 0; d < size; d += kLanes) {
    Floats x = LoadUpTo(from + d, size - d);
    if constexpr (kDType == DType::kFp8) x = hn::Div(x, hn::Set(kF32, scale));
    if constexpr (HasNarrowRange(kDType)) {
      const auto beyond = hn::Gt(hn::Abs(x), hn::Set(kF32, RangeOf(kDType)));
      if (HWY_UNLIKELY(!hn::AllFalse(kF32, beyond)) && saturated != nullptr) {
        std::atomic_ref(*saturated)
            .fetch_add(hn::CountTrue(kF32, beyond), std::memory_order_relaxed);
        if constexpr (kDType == DType::kF16) {
          x = hn::IfThenElse(beyond, hn::Set(kF32, NAN), x);
        }
      }
    }
    StoreAs<kDType>(x, to + d);
  }
}

void StoreToken(const KvCacheView& cache, int64_t slot, const MatrixView& k,
                const MatrixView& v, int row, uint64_t* saturated = nullptr) {
  const int size = cache.shape.head_dim;
  WithKvDType(cache.shape.dtype, [&](auto dtype) {
    Stored<dtype()> key[kMaxKeyDim];
    Stored<dtype()> value[kMaxHeadDim];
    for (int head = 0; head < cache.shape.kv_heads; ++head) {
      RoundHead<dtype()>(k.Row(row) + head * size, size, cache.k_scale,
                         saturated, key);
      if (!cache.shape.latent()) {
        RoundHead<dtype()>(v.Row(row) + head * size, size, cache.v_scale,
                           saturated, value);
      }
      StoreKvHead(cache, slot, head, key, value);
    }
  });
}

// Returns the row's cache slot, or -1 if it is padding or in no sequence.
int64_t SlotInBatch(const AttentionBatch& batch, int block_size, int row) {
  if (batch.num_seqs == 0) return -1;
  const int32_t* starts = batch.q_starts;
  const int seq =
      std::upper_bound(starts, starts + batch.num_seqs + 1, row) - starts - 1;
  if (seq < 0 || seq == batch.num_seqs || batch.kv_lens[seq] == 0) return -1;
  const int position = batch.kv_lens[seq] - (starts[seq + 1] - row);
  const int32_t* table = batch.block_tables + seq * batch.block_table_stride;
  return int64_t{table[position / block_size]} * block_size +
         position % block_size;
}

void AppendKvRow(const AppendKvParams& params, int row) {
  const int64_t slot =
      params.slots != nullptr
          ? params.slots[row]
          : SlotInBatch(params.batch, params.cache.shape.block_size, row);
  if (slot >= 0) StoreToken(params.cache, slot, params.k, params.v, row);
}

void RopeStoreRow(const RopeStoreParams& params, int row) {
  const KvShape& shape = params.cache.shape;
  for (int col = 0; col < params.q.cols; col += shape.head_dim) {
    NormAndRotate(params, row, params.q_norm, params.q.Row(row) + col);
  }
  const int64_t slot = params.cache_slots[row];
  if (slot < 0) return;
  for (int col = 0; col < params.k.cols; col += shape.head_dim) {
    NormAndRotate(params, row, params.k_norm, params.k.Row(row) + col);
  }
  StoreToken(params.cache, slot, params.k, params.v, row, params.saturated);
}

// Returns g(x), where the activation function is x * g(x).
HWY_INLINE Floats GateOf(ActivationKind kind, Floats x) {
  switch (kind) {
    case ActivationKind::kSilu:
      break;
    case ActivationKind::kGelu:
      return NormalCdf(kF32, x);
    case ActivationKind::kGeluTanh: {
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      constexpr float kTwiceRootTwoOverPi = 1.59576912F;
      const Floats slope = hn::MulAdd(
          hn::Mul(x, x), hn::Set(kF32, kTwiceRootTwoOverPi * 0.044715F),
          hn::Set(kF32, kTwiceRootTwoOverPi));
      return Sigmoid(kF32, hn::Mul(x, slope));
    }
    case ActivationKind::kQuickGelu:
      return Sigmoid(kF32, hn::Mul(x, hn::Set(kF32, 1.702F)));
    case ActivationKind::kRelu:
      return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kF32)), hn::Set(kF32, 1.0F));
    case ActivationKind::kReluSquared:
      return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kF32)), x);
  }
  return Sigmoid(kF32, x);
}

void ActivationRow(const ActivationParams& params, int row) {
  const int size = params.in.cols;
  const ActivationKind kind = params.kind;
  const float* in = params.in.Row(row);
  const float* multiplier =
      params.multiplier.empty() ? nullptr : params.multiplier.Row(row);
  float* out = params.out.Row(row);
  for (int i = 0; i < size; i += kLanes) {
    const Floats x = LoadUpTo(in + i, size - i);
    Floats y = hn::Mul(x, GateOf(kind, x));
    if (multiplier != nullptr) {
      y = hn::Mul(y, LoadUpTo(multiplier + i, size - i));
    }
    StoreUpTo(y, out + i, size - i);
  }
}

// `rotation` has `size / 2` cosines, then as many sines. `to` may be `from`.
void RotateInterleaved(const float* from, const float* rotation, int size,
                       float* to) {
  for (int pair = 0; pair < size / 2; ++pair) {
    const float cos = rotation[pair];
    const float sin = rotation[size / 2 + pair];
    const float x = from[2 * pair];
    const float y = from[2 * pair + 1];
    to[2 * pair] = std::fma(-y, sin, x * cos);
    to[2 * pair + 1] = std::fma(x, sin, y * cos);
  }
}

void LatentStoreRow(const LatentStoreParams& params, int row) {
  const KvShape& shape = params.cache.shape;
  const int heads = params.q.cols / shape.head_dim;
  const int projected_dim = params.projected_q.cols / heads;
  const int rotary = shape.rotary_key_dim();
  const float* rotation = params.rotations.Row(row);
  for (int head = 0; head < heads; ++head) {
    RotateInterleaved(
        params.projected_q.Row(row) + (head + 1) * projected_dim - rotary,
        rotation, rotary,
        params.q.Row(row) + head * shape.head_dim + shape.latent_dim);
  }
  const int64_t slot = params.cache_slots[row];
  if (slot < 0) return;
  float* k = params.k.Row(row);
  Normalize(k, shape.latent_dim, 0, params.norm_epsilon, params.latent_norm,
            nullptr, k);
  RotateInterleaved(k + shape.latent_dim, rotation, rotary,
                    k + shape.latent_dim);
  StoreToken(params.cache, slot, params.k, {}, row, params.saturated);
}

void SoftCapRow(const SoftCapParams& params, int row) {
  const int size = params.logits.cols;
  const Floats cap = hn::Set(kF32, params.cap);
  float* x = params.logits.Row(row);
  for (int i = 0; i < size; i += kLanes) {
    const Floats unit = hn::Div(LoadUpTo(x + i, size - i), cap);
    StoreUpTo(hn::Mul(cap, Tanh(kF32, unit)), x + i, size - i);
  }
}

RowKernels Kernels() {
  return {AddNormRow,    RopeStoreRow,   AppendKvRow,
          ActivationRow, LatentStoreRow, SoftCapRow};
}

}  // namespace
}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quire::kernels {

RowKernels RowKernelsFor(SimdTarget target) {
  return QUIRE_SIMD_FUNCTION(target, Kernels)();
}

}  // namespace quire::kernels
#endif  // HWY_ONCE
