// Rotary angles, and the fused norm, rotation and store of a step's heads.

#include <bit>

#include "kernels/cuda/attention/cache_store.cuh"
#include "kernels/cuda/divisor.h"
#include "kernels/cuda/operations.h"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {
namespace {

__global__ void RotationsKernel(const RotationsParams params) {
  FollowPreviousKernel();
  const int half = params.out.cols / 2;
  const int i = ItemOfThread();
  if (i >= half) return;
  const int set = params.sets ? params.sets[blockIdx.x] : 0;
  // Rounded to fp32 like the angles that models are trained with. Unlike
  // __sincosf, sincosf is accurate however large they are.
  const float angle = static_cast<float>(params.positions[blockIdx.x]) *
                      params.frequencies[set * half + i];
  float sine;
  float cosine;
  sincosf(angle, &sine, &cosine);
  float* const out = RowOf<float>(params.out, blockIdx.x);
  out[i] = params.scale * cosine;
  out[half + i] = params.scale * sine;
}

// A token's heads are numbered through q, k and v, and each has 2^lane_bits
// lanes. A lane takes whole pieces of its head: two vectors that rotate
// together, or one vector past the rotary part. So q can be updated in place.
struct RopeArguments {
  RopeStoreParams params;
  int q_heads = 0;
  int half = 0;  // rotary_dim / 2.
  int lane_bits = 0;
  Divisor block_size;
};

template <typename T>
struct Head {
  const T* from = nullptr;  // Null for the spare lanes of a block.
  HeadTarget<T> to;         // `data` is null if the head is not stored.
  const float* norm = nullptr;
  bool rotates = false;
};

template <typename T>
__device__ Head<T> FindHead(const RopeArguments& arguments, int token,
                            int head) {
  const RopeStoreParams& params = arguments.params;
  const KvCacheView& cache = params.cache;
  if (head < arguments.q_heads) {
    T* const q = RowOf<T>(params.q, token) + head * cache.shape.head_dim;
    return {q, {q}, params.q_norm, true};
  }
  head -= arguments.q_heads;
  const bool is_key = head < cache.shape.kv_heads;
  if (!is_key) head -= cache.shape.kv_heads;
  if (head >= cache.shape.kv_heads) return {};

  const auto slot = static_cast<int32_t>(params.cache_slots[token]);
  HeadTarget<T> to;
  if (slot >= 0) {
    to = HeadTarget<T>::At(
        is_key ? cache.keys : cache.values, cache.shape.dtype,
        cache.Offset(arguments.block_size.Quotient(slot),
                     arguments.block_size.Remainder(slot), head),
        is_key ? cache.k_scale : cache.v_scale, params.saturated);
  }
  const T* const row =
      is_key ? RowOf<T>(params.k, token) : RowOf<T>(params.v, token);
  return {row + head * cache.shape.head_dim, to,
          is_key ? params.k_norm : nullptr, is_key};
}

template <int kSize>
__device__ void Normalize(Floats<kSize>& x, float scale, const float* weights) {
  const auto weight = Floats<kSize>::Load(weights);
#pragma unroll
  for (int i = 0; i < kSize; ++i) x[i] *= scale * weight[i];
}

// `high` and its sines lie `half` elements after `low` and its cosines.
template <int kSize>
__device__ void Rotate(Floats<kSize>& low, Floats<kSize>& high,
                       const float* cosines, int half) {
  const auto cosine = Floats<kSize>::Load(cosines);
  const auto sine = Floats<kSize>::Load(cosines + half);
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    const float turned = low[i] * cosine[i] - high[i] * sine[i];
    high[i] = high[i] * cosine[i] + low[i] * sine[i];
    low[i] = turned;
  }
}

template <typename T, int kSize>
__global__ void RopeStoreKernel(
    const __grid_constant__ RopeArguments arguments) {
  FollowPreviousKernel();
  constexpr int kPieces = kMaxHeadDim / (kWarpSize * kSize);
  const RopeStoreParams& params = arguments.params;
  const int token = blockIdx.x;
  const int head_dim = params.cache.shape.head_dim;
  const int half = arguments.half;
  const int lanes = 1 << arguments.lane_bits;
  const Head<T> head =
      FindHead<T>(arguments, token, ItemOfThread() >> arguments.lane_bits);

  // A piece has a vector at `half + column`, and one at `column` if that is
  // below `half`.
  const auto column_of = [&](int piece) -> int {
    return (piece * lanes + (threadIdx.x & (lanes - 1))) * kSize;
  };
  Floats<kSize> low[kPieces] = {};
  Floats<kSize> high[kPieces] = {};
#pragma unroll
  for (int piece = 0; piece < kPieces; ++piece) {
    const int column = column_of(piece);
    if (head.from == nullptr || half + column >= head_dim) continue;
    Vector<T, kSize> first = {};
    if (column < half) first = Vector<T, kSize>::Load(head.from + column);
    high[piece] = LoadFloats<kSize>(head.from + half + column);
    low[piece] = first.template As<float>();
  }

  float scale = 1;
  if (params.q_norm != nullptr || params.k_norm != nullptr) {
    float squares = 0;
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      for (int i = 0; i < kSize; ++i) {
        squares += low[piece][i] * low[piece][i];
        squares += high[piece][i] * high[piece][i];
      }
    }
    for (int step = 1; step < lanes; step *= 2) {
      squares += __shfl_xor_sync(kAllLanes, squares, step);
    }
    scale = rsqrtf(__fdividef(squares, head_dim) + params.norm_epsilon);
  }

  if (head.to.data == nullptr) return;
#pragma unroll
  for (int piece = 0; piece < kPieces; ++piece) {
    const int column = column_of(piece);
    if (half + column >= head_dim) continue;
    if (head.norm) Normalize(high[piece], scale, head.norm + half + column);
    if (column < half) {
      if (head.norm) Normalize(low[piece], scale, head.norm + column);
      if (head.rotates) {
        Rotate(low[piece], high[piece],
               RowOf<float>(params.rotations, token) + column, half);
      }
      head.to.Store(low[piece], column);
    }
    head.to.Store(high[piece], half + column);
  }
}

bool CacheHasVectors(int size, const KvCacheView& cache) {
  // A power of two divides all the strides if it divides their bitwise OR.
  const int64_t strides =
      cache.block_stride | cache.token_stride | cache.head_stride;
  const auto heads = [&](void* data) {
    return MatrixView{data, cache.shape.dtype, 0, cache.shape.head_dim,
                      strides};
  };
  return AllHaveVectors(size, heads(cache.keys), heads(cache.values));
}

}  // namespace

void Rotations(const RotationsParams& params, Launcher& launcher) {
  launcher.Launch(RotationsKernel,
                  ThreadPerItem(params.out.rows, params.out.cols / 2), params);
}

void RopeStore(const RopeStoreParams& params, Launcher& launcher) {
  constexpr int kSize = 8;
  const KvShape& shape = params.cache.shape;
  const int half = params.rotations.empty() ? 0 : params.rotations.cols / 2;
  const bool wide =
      half % kSize == 0 && CacheHasVectors(kSize, params.cache) &&
      AllHaveVectors(kSize, params.q, params.k, params.v, params.q_norm,
                     params.k_norm, params.rotations);
  const unsigned pieces = (shape.head_dim - half) / (wide ? kSize : 1);
  const RopeArguments arguments{
      .params = params,
      .q_heads = params.q.cols / shape.head_dim,
      .half = half,
      .lane_bits = std::countr_zero(
          std::min<unsigned>(std::bit_ceil(pieces), kWarpSize)),
      .block_size = Divisor(shape.block_size)};
  const int heads = arguments.q_heads + 2 * shape.kv_heads;
  WithActivationType(params.q.dtype, [&](auto element) {
    using T = decltype(element);
    launcher.Launch(wide ? RopeStoreKernel<T, kSize> : RopeStoreKernel<T, 1>,
                    ThreadPerItem(params.q.rows, heads << arguments.lane_bits),
                    arguments);
  });
}

}  // namespace quire::kernels::cuda
