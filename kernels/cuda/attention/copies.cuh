// Copies scattered rows to a tile in shared memory. kThreads neighbouring
// threads share the work, eight lanes to a row, in passes over the rows.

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

  // Starts to copy `width` elements, of at most kColumns, from each row that
  // `offset_of(pass)` finds in `base`. The other columns become zeros, as does
  // a row whose offset is -1. FP8 bytes must then be widened.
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
                           : tile.At(Row(0), Lane(), panel, Eights(pass)),
                       from + column, offset >= 0 && column + first < width);
      }
    }
  }

  // Widens FP8 to T in place, once this warp's copies have landed. A warp has
  // whole rows, so that takes neither a buffer nor the block's barrier.
  template <typename T, int kColumns, int kRows>
  static __device__ void Widen(SharedTile<kRows> tile) {
    constexpr int kPanels = kColumns / kPanelColumns;
    constexpr int kPasses = kRows / kRowsPerPass;
    // Loads come in batches: the compiler could not move one above a store.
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
        StoreChunk(
            tile.At(Row(0), Lane(), i % kPanels, Eights(first + i / kPanels)),
            WidenFp8<T>(bytes[i].x, bytes[i].y));
      }
    }
  }

 private:
  static constexpr int Eights(int pass) { return pass * kRowsPerPass / 8; }

  // 128 columns of FP8 land side by side, in the first of their two panels: a
  // sector that cp.async scatters is fetched twice. Odd rows swap their halves,
  // which spreads the widening's loads over the banks.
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
