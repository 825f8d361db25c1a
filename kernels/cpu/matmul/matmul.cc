#include "kernels/cpu/matmul/matmul.h"

#include <algorithm>

#include "kernels/cpu/matmul/packed_weights.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/matmul.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/matmul/tiles-inl.h"
#include "kernels/cpu/simd_dispatch.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {
namespace {

// The rounded input rows that are multiplied by one panel should fit in L2.
constexpr int64_t kInputBlockBytes = 320 << 10;
// The prefetch distance when the weights are read in a single pass.
constexpr int kStreamAheadBytes = 8192;

// One matrix product. Its input rows are cut into tiles of nearly equal height,
// each rounded and packed as [depth / kDepthBlock, rows, kDepthBlock]. A task
// multiplies one block of tiles by one panel.
template <class Dot>
class Product {
 public:
  using Left = typename Dot::Left;
  using Right = typename Dot::Right;

  Product(const MatmulParams& params, DType rounding, void* scratch)
      : params_(params),
        rounding_(rounding),
        packed_(static_cast<Left*>(scratch)),
        depth_(PanelDepth(params.in.cols)),
        panels_(DivideUp(params.weights->rows, kPanelWidth)),
        tiles_(DivideUp(params.in.rows, kMaxTileRows)) {
    // Smaller blocks would cost more in rereading weights than they save.
    const int max_tiles = std::max<int64_t>(
        4, kInputBlockBytes / (sizeof(Left) * kMaxTileRows * depth_));
    blocks_ = DivideUp(tiles_, max_tiles);
  }

  void Run(ThreadPool& pool) const {
    pool.ForEach(tiles_, [this](int tile, int) { PackTile(tile); });
    pool.ForEach(blocks_ * panels_, [this](int task, int thread) {
      MultiplyPanel(task / panels_, task % panels_, thread);
    });
  }

 private:
  static constexpr bool kCoded = Dot::kRightType == DType::kBf16;

  int FirstRow(int64_t tile) const { return tile * params_.in.rows / tiles_; }
  int FirstTile(int64_t block) const { return block * tiles_ / blocks_; }
  int RowsOf(int tile) const { return FirstRow(tile + 1) - FirstRow(tile); }
  Left* PackedTile(int tile) const {
    return packed_ + int64_t{FirstRow(tile)} * depth_;
  }

  void PackTile(int tile) const {
    const int rows = RowsOf(tile);
    const int inputs = params_.in.cols;
    for (int r = 0; r < rows; ++r) {
      const float* from = params_.in.Row(FirstRow(tile) + r);
      Left* to = PackedTile(tile) + r * kDepthBlock;
      for (int block = 0; block < depth_; block += kDepthBlock) {
        for (int k = 0; k < kDepthBlock; k += kLanes) {
          Dot::StoreLeft(rounding_,
                         LoadUpTo(from + block + k, inputs - block - k),
                         to + block * rows + k);
        }
      }
    }
  }

  void MultiplyPanel(int block, int index, int thread) const {
    const std::span<const uint8_t> stored = PanelOf(*params_.weights, index);
    const int first_tile = FirstTile(block);
    const int end_tile = FirstTile(block + 1);
    const bool decode_first = kCoded && !DecodesInTiles();

    // A single pass prefetches just ahead of itself. Several passes find this
    // panel cached, and together prefetch the next, which is likely ours too.
    const int passes = (end_tile - first_tile) * kPanelVectors /
                           TileVectors(RowsOf(first_tile)) +
                       decode_first;
    const int pairs = depth_ / 2;
    Lookahead ahead{
        .address = reinterpret_cast<uintptr_t>(stored.data()) +
                   (passes == 1 ? kStreamAheadBytes : stored.size()),
        .step = DivideUp<int>(stored.size() / pairs, passes)};

    const void* panel = stored.data();
    if (decode_first) {
      uint32_t* plain = DecodedPanel(thread);
      DecodePanel(stored.data(), depth_, ahead, plain);
      ahead.Skip(pairs);
      panel = plain;
    }

    const int first_col = index * kPanelWidth;
    const int cols = std::min(kPanelWidth, params_.weights->rows - first_col);
    const bool direct = cols == kPanelWidth && params_.bias == nullptr;
    float staged[kMaxTileRows * kPanelWidth];
    for (int tile = first_tile; tile < end_tile; ++tile) {
      const int rows = RowsOf(tile);
      const MatrixView out =
          params_.out.Rows(FirstRow(tile), rows).Cols(first_col, cols);
      PrepareToWrite(out);
      for (int c = 0; c < cols; c += TileVectors(rows) * kLanes) {
        Pass(tile, panel, c, ahead, (direct ? out.Row(0) : staged) + c,
             direct ? out.stride : kPanelWidth);
        ahead.Skip(pairs);
      }
      if (!direct) Unstage(staged, first_col, out);
    }
  }

  // Prefetches the output for writing. Claiming the next task is an atomic
  // operation, which would stall on stores that missed the cache.
  static HWY_INLINE void PrepareToWrite(const MatrixView& out) {
    for (int r = 0; r < out.rows; ++r) {
      __builtin_prefetch(out.Row(r), 1);
      __builtin_prefetch(out.Row(r) + out.cols - 1, 1);
    }
  }

  bool DecodesInTiles() const {
    return kMaxCodedRows == kMaxTileRows || params_.in.rows <= kMaxCodedRows;
  }

  // Returns the thread's scratch panel, which lies after the packed rows.
  uint32_t* DecodedPanel(int thread) const {
    return reinterpret_cast<uint32_t*>(PackedTile(tiles_)) +
           int64_t{thread} * depth_ / 2 * kPanelWidth;
  }

  void Pass(int tile, const void* panel, int column, Lookahead ahead,
            float* out, int64_t out_stride) const {
    const Left* left = PackedTile(tile);
    if constexpr (kCoded && kMaxCodedRows > 0) {
      if (DecodesInTiles()) {
        return WithCount<kMaxCodedRows>(RowsOf(tile), [&](auto rows) {
          MultiplyCodedTile<Dot, rows()>(left,
                                         static_cast<const uint8_t*>(panel),
                                         depth_, ahead, out, out_stride);
        });
      }
    }
    if constexpr (!kCoded || kMaxCodedRows < kMaxTileRows) {
      const Right* right =
          static_cast<const Right*>(panel) + column * PanelRun(Dot::kRightType);
      WithCount<kMaxTileRows>(RowsOf(tile), [&](auto rows) {
        MultiplyTile<Dot, rows()>(left, right, depth_, ahead, out, out_stride);
      });
    }
  }

  void Unstage(const float* staged, int first_col,
               const MatrixView& out) const {
    for (int r = 0; r < out.rows; ++r) {
      for (int c = 0; c < out.cols; c += kLanes) {
        Floats sum = hn::LoadU(kF32, staged + r * kPanelWidth + c);
        if (params_.bias != nullptr) {
          sum = hn::Add(sum,
                        LoadUpTo(params_.bias + first_col + c, out.cols - c));
        }
        StoreUpTo(sum, out.Row(r) + c, out.cols - c);
      }
    }
  }

  const MatmulParams& params_;
  DType rounding_;
  Left* packed_;
  int depth_;
  int panels_;
  int tiles_;
  int blocks_;
};

void Matmul(const MatmulParams& params, const CpuBackendOptions& options,
            void* scratch, ThreadPool& pool) {
  WithDot(options.target, options.product_dtype, params.weights->dtype,
          [&](auto dot) {
            Product<decltype(dot)>(params, options.product_dtype, scratch)
                .Run(pool);
          });
}

}  // namespace
}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quire::kernels {

int64_t MatmulScratchBytes(const OperandLimits& limits, int threads) {
  const int64_t bytes_per_k =
      limits.tokens * sizeof(float) + threads * kPanelWidth * sizeof(uint16_t);
  return bytes_per_k * PanelDepth(limits.matmul_inputs);
}

void CpuMatmul(const MatmulParams& params, const CpuBackendOptions& options,
               void* scratch, ThreadPool& pool) {
  QUIRE_SIMD_FUNCTION(options.target, Matmul)(params, options, scratch, pool);
}

}  // namespace quire::kernels
#endif  // HWY_ONCE
