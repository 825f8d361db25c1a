// The fused norm, RoPE and store for a latent cache. A token's first warp
// handles its latent row. Each other thread rotates one pair, of a query head
// or of the key.

#include "kernels/cuda/attention/cache_store.cuh"
#include "kernels/cuda/divisor.h"
#include "kernels/cuda/operations.h"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {
namespace {

struct LatentArguments {
  LatentStoreParams params;
  int q_heads = 0;
  int projected_dim = 0;  // The head size of `projected_q`.
  Divisor pairs;          // Rotary pairs per head.
  Divisor block_size;
};

template <typename T>
struct KeyTarget {
  HeadTarget<T> latent;
  HeadTarget<T> rotary;
};

// Returns where the token's key goes. `data` is null if it is not stored.
template <typename T>
__device__ KeyTarget<T> FindKey(const LatentArguments& arguments) {
  const KvCacheView& cache = arguments.params.cache;
  const auto slot =
      static_cast<int32_t>(arguments.params.cache_slots[blockIdx.x]);
  if (slot < 0) return {};
  const int block = arguments.block_size.Quotient(slot);
  const int token = arguments.block_size.Remainder(slot);
  const DType dtype = cache.shape.dtype;
  uint64_t* const saturated = arguments.params.saturated;
  return {HeadTarget<T>::At(cache.keys, dtype, cache.Offset(block, token, 0),
                            cache.k_scale, saturated),
          HeadTarget<T>::At(cache.rotary_keys, dtype,
                            cache.RotaryOffset(block, token), cache.k_scale,
                            saturated)};
}

template <typename T>
__device__ void StoreLatentRow(const LatentStoreParams& params,
                               const HeadTarget<T>& to) {
  constexpr int kHeld = kMaxLatentDim / kWarpSize;
  const int size = params.cache.shape.latent_dim;
  const T* const row = RowOf<T>(params.k, blockIdx.x);
  float x[kHeld] = {};
  float squares = 0;
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const int column = i * kWarpSize + threadIdx.x;
    if (column < size) x[i] = static_cast<float>(row[column]);
    squares += x[i] * x[i];
  }
  const float scale = rsqrtf(LaneSum(squares) / size + params.norm_epsilon);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const int column = i * kWarpSize + threadIdx.x;
    if (column >= size) break;
    to.Store(Floats<1>{x[i] * scale * params.latent_norm[column]}, column);
  }
}

template <typename T>
__device__ void RotatePair(const MatrixView& rotations, int pair, const T* from,
                           const HeadTarget<T>& to) {
  const float* const rotation = RowOf<float>(rotations, blockIdx.x);
  const float cosine = rotation[pair];
  const float sine = rotation[rotations.cols / 2 + pair];
  const auto x = static_cast<float>(from[2 * pair]);
  const auto y = static_cast<float>(from[2 * pair + 1]);
  to.Store(Floats<1>{x * cosine - y * sine}, 2 * pair);
  to.Store(Floats<1>{y * cosine + x * sine}, 2 * pair + 1);
}

template <typename T>
__global__ void LatentStoreKernel(
    const __grid_constant__ LatentArguments arguments) {
  FollowPreviousKernel();
  const LatentStoreParams& params = arguments.params;
  const KvShape& shape = params.cache.shape;
  const int token = blockIdx.x;
  const KeyTarget<T> key = FindKey<T>(arguments);
  const bool stores = key.latent.data != nullptr;
  const int item = ItemOfThread() - kWarpSize;
  if (item < 0) {
    if (stores) StoreLatentRow(params, key.latent);
    return;
  }
  const int head = arguments.pairs.Quotient(item);
  const int pair = arguments.pairs.Remainder(item);
  if (head < arguments.q_heads) {
    const int end = (head + 1) * arguments.projected_dim;
    RotatePair<T>(
        params.rotations, pair,
        RowOf<T>(params.projected_q, token) + end - shape.rotary_key_dim(),
        {RowOf<T>(params.q, token) + head * shape.head_dim + shape.latent_dim});
  } else if (head == arguments.q_heads && stores) {
    RotatePair<T>(params.rotations, pair,
                  RowOf<T>(params.k, token) + shape.latent_dim, key.rotary);
  }
}

}  // namespace

void LatentStore(const LatentStoreParams& params, Launcher& launcher) {
  const KvShape& shape = params.cache.shape;
  const int heads = params.q.cols / shape.head_dim;
  const int pairs = shape.rotary_key_dim() / 2;
  const LatentArguments arguments{
      .params = params,
      .q_heads = heads,
      .projected_dim = params.projected_q.cols / heads,
      .pairs = Divisor(pairs),
      .block_size = Divisor(shape.block_size)};
  WithActivationType(params.k.dtype, [&](auto element) {
    launcher.Launch(
        LatentStoreKernel<decltype(element)>,
        ThreadPerItem(params.k.rows, kWarpSize + (heads + 1) * pairs),
        arguments);
  });
}

}  // namespace quire::kernels::cuda
