// Fused RoPE, on tiles in shared memory.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_ROPE_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_ROPE_CUH_

#include <cstdint>
#include <numbers>

#include "kernels/cuda/attention/work.h"
#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

// Rotates a pair of T. The angle is in 2^-32 turns, so whole turns wrap away
// and __sincosf sees only angles from -pi to pi, where it is accurate.
template <typename T>
__device__ uint32_t RotatePair(uint32_t pair, uint32_t position,
                               uint32_t turns) {
  const float angle = static_cast<int32_t>(position * turns) *
                      (std::numbers::pi_v<float> * 0x1p-31F);
  float sine;
  float cosine;
  __sincosf(angle, &sine, &cosine);
  const float2 x = UnpackPair<T>(pair);
  return PackPair<T>(x.x * cosine - x.y * sine, x.y * cosine + x.x * sine);
}

// Rotates the first RopeDim() columns of each row by `position_of(row)`, with
// all kThreads of the block. A thread takes two chunks at a time, which hold
// eight whole pairs.
template <typename T, int kThreads, int kRows, typename PositionOf>
__device__ void RotateTile(const AttentionArguments& arguments,
                           SharedTile<kRows> tile, PositionOf position_of) {
  const AttentionParams& params = arguments.params;
  const bool interleaved = params.rope.pairs == RopePairs::kInterleaved;
  const unsigned groups = RopeDim(params.cache.shape) / (2 * kChunkElements);
#pragma unroll 1
  for (unsigned piece = threadIdx.x; piece < kRows * groups;
       piece += kThreads) {
    const unsigned row = piece % kRows;
    const unsigned group = piece / kRows;
    const auto address_of = [&](unsigned chunk) {
      return tile.At(row, chunk % kPanelChunks, chunk / kPanelChunks);
    };
    const uint32_t low_address = address_of(interleaved ? 2 * group : group);
    const uint32_t high_address =
        address_of(interleaved ? 2 * group + 1 : groups + group);
    uint4 low = LoadChunk(low_address);
    uint4 high = LoadChunk(high_address);

    const uint32_t position = position_of(row);
    const uint32_t* turns = arguments.rope_turns + group * kChunkElements;
    // Word i of both chunks makes two pairs.
    const auto rotate = [&](int i, uint32_t& first, uint32_t& second) {
      const auto transpose = [&] {
        if (interleaved) return;
        const uint32_t lows = __byte_perm(first, second, 0x5410);
        second = __byte_perm(first, second, 0x7632);
        first = lows;
      };
      transpose();
      first = RotatePair<T>(first, position, turns[interleaved ? i : 2 * i]);
      second = RotatePair<T>(second, position,
                             turns[interleaved ? 4 + i : 2 * i + 1]);
      transpose();
    };
    rotate(0, low.x, high.x);
    rotate(1, low.y, high.y);
    rotate(2, low.z, high.z);
    rotate(3, low.w, high.w);
    StoreChunk(low_address, low);
    StoreChunk(high_address, high);
  }
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_ROPE_CUH_
