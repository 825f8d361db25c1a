// Copies scattered rows to a tile in shared memory. kThreads consecutive
// threads share the work, eight lanes per row, in several passes over the rows.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_COPIES_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_COPIES_CUH_

#include <algorithm>
#include <cstdint>

#include "common/rounding.h"
#include "kernels/cuda/fp8.cuh"
#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

template <int kThreads>
class RowCopier {
 public:
  static constexpr int kRowsPerPass = kThreads / kPanelChunks;

  static __device__ int Lane() { return threadIdx.x % kPanelChunks; }
  static __device__ int Row(int pass) {
    return threadIdx.x % kThreads / kPanelChunks + pass * kRowsPerPass;
  }

  // Starts copying `width` (at most kColumns) elements from each row, found at
  // `base + offset_of(pass)`. The other columns become zeros, as does a row
  // whose offset is -1. FP8 needs Widen() afterwards.
  template <int kColumns, typename Element, int kRows, typename OffsetOf>
  static __device__ void Start(const Element* base, int width,
                               SharedTile<kRows> tile, OffsetOf offset_of) {
    constexpr int kElements = kChunkBytes / sizeof(Element);
    constexpr int kLine = kPanelChunks * kElements;
    const int first = Lane() * kElements;
#pragma unroll
    for (int pass = 0; pass < kRows / kRowsPerPass; ++pass) {
      const int64_t offset = offset_of(pass);
      const Element* const from = base + max(offset, int64_t{0}) + first;
#pragma unroll
      for (int column = 0; column < kColumns; column += kLine) {
        if (column + kLine > kColumns && column + first >= kColumns) continue;
        const int panel = column / kPanelColumns;
        CopyChunkAsync(sizeof(Element) == 1
                           ? ByteAt(tile, pass, panel, first)
                           : tile.At(Row(0), Lane(), panel, RowGroups(pass)),
                       from + column, offset >= 0 && column + first < width);
      }
    }
  }

  // Widens FP8 to T in place, once this warp's copies have finished. A warp
  // owns whole rows, so this needs neither a second buffer nor a block barrier.
  template <typename T, int kColumns, int kRows>
  static __device__ void Widen(SharedTile<kRows> tile) {
    constexpr int kPanels = kColumns / kPanelColumns;
    constexpr int kPasses = kRows / kRowsPerPass;
    // Batch the loads by hand: the compiler cannot move one above a store.
    constexpr int kBatch = std::clamp(4 / kPanels, 1, kPasses);
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kPasses; first += kBatch) {
      uint2 bytes[kBatch * kPanels];
#pragma unroll
      for (int i = 0; i < kBatch * kPanels; ++i) {
        const int panel = i % kPanels;
        bytes[i] = *static_cast<const uint2*>(__cvta_shared_to_generic(
            ByteAt(tile, first + i / kPanels, panel / 2 * 2,
                   panel % 2 * kPanelColumns + Lane() * kChunkElements)));
      }
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kBatch * kPanels; ++i) {
        StoreChunk(tile.At(Row(0), Lane(), i % kPanels,
                           RowGroups(first + i / kPanels)),
                   WidenFp8<T>(bytes[i].x, bytes[i].y));
      }
    }
  }

 private:
  static constexpr int RowGroups(int pass) { return pass * kRowsPerPass / 8; }

  // Returns where an FP8 byte is staged. 128 columns lie contiguously in the
  // first of their two panels, because cp.async fetches a scattered sector
  // twice. Odd rows swap halves, so that Widen() has no bank conflicts.
  template <int kRows>
  static __device__ uint32_t ByteAt(SharedTile<kRows> tile, int pass, int panel,
                                    int byte) {
    constexpr int kRowBytes = SharedTile<kRows>::kRowBytes;
    return tile.From(panel).address + Row(0) * kRowBytes +
           (byte ^ Row(0) % 2 * (kRowBytes / 2)) +
           pass * kRowsPerPass * kRowBytes;
  }
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_COPIES_CUH_
