#include "kernels/cpu/matmul/int8_matmul.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/matmul/int8_layout.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/int8_matmul.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/matmul/int8_dot-inl.h"
#include "kernels/cpu/simd_dispatch.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {
namespace {

using int8::kPanelOutputs;

// The quantised rows that are multiplied by one panel should fit in L2.
constexpr int64_t kRowBlockBytes = 320 << 10;
// The prefetch distance when the weights are read in a single pass.
constexpr int kStreamAheadBytes = 4096;

// One group of one row of activations.
template <class Dot>
struct InputGroup {
  typename Dot::Codes codes;
  float scale;
  int32_t first_sum;  // The initial sum, which cancels kWeightOffset.
};
static_assert(sizeof(InputGroup<PlainDot>) <= int8::kMaxInputGroupBytes);

// A pass of a tile of rows over some of a panel's outputs.
template <class Dot>
struct Pass {
  const InputGroup<Dot>* inputs;  // [groups, rows]
  const uint8_t* panel;
  int depth;
  int first_output;
  // Weights to prefetch, advancing `ahead_step` bytes per quad. The address is
  // an integer, since it may run past the end of the weights.
  uintptr_t ahead;
  int ahead_step;
  float* out;  // Points at the panel's first output.
  int64_t out_stride;
};

// A tile of few rows spans more of the panel's width, and so reads it in order.
constexpr int VectorsPerPass(int rows) {
  return std::min(kPanelOutputs / kLanes, rows <= 2 ? 4 : 2);
}

HWY_INLINE Floats LoadScales(const uint8_t* group, int output) {
  const auto pairs =
      hn::LoadU(kU32, reinterpret_cast<const uint32_t*>(group) + output % 16);
  return hn::BitCast(kF32, output < 16
                               ? hn::ShiftLeft<16>(pairs)
                               : hn::And(pairs, hn::Set(kU32, 0xFFFF0000)));
}

// The integer sums of one group, in registers.
template <class Dot, int kRows>
class GroupSums {
 public:
  static constexpr int kVectors = VectorsPerPass(kRows);

  HWY_INLINE explicit GroupSums(const InputGroup<Dot>* inputs)
      : inputs_(inputs) {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums_[i] = hn::Set(kInt32, inputs[i / kVectors].first_sum);
    }
  }

  HWY_INLINE void AddQuad(int k, const uint8_t* quads) {
    decltype(Dot::LoadRight(quads)) right[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      right[v] = Dot::LoadRight(quads + v * kLanes * int8::kQuad);
    }
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r) {
      const auto left = Dot::LoadLeft(inputs_[r].codes, k);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        Int32s& sum = sums_[r * kVectors + v];
        sum = Dot::MulAdd(left, right[v], sum);
      }
    }
  }

  HWY_INLINE void AddTo(const uint8_t* group, int first_output,
                        Floats* totals) const {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Floats scales = LoadScales(group, first_output + v * kLanes);
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) {
        const int i = r * kVectors + v;
        totals[i] = FusedMulAdd(
            hn::ConvertTo(kF32, sums_[i]),
            hn::Mul(scales, hn::Set(kF32, inputs_[r].scale)), totals[i]);
      }
    }
  }

 private:
  const InputGroup<Dot>* inputs_;
  Int32s sums_[kRows * kVectors];
};

template <class Dot, int kRows>
HWY_NOINLINE void RunPass(const Pass<Dot>& pass) {
  constexpr int kVectors = VectorsPerPass(kRows);
  constexpr int kLinesPerQuad = DivideUp(kVectors * kLanes * int8::kQuad, 64);
  float* const out = pass.out + pass.first_output;
  const int64_t stride = pass.out_stride;
  Floats totals[kRows * kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    totals[i] = hn::Zero(kF32);
    // Otherwise the final store would miss the cache and stall the next pass.
    __builtin_prefetch(out + i / kVectors * stride + i % kVectors * kLanes, 1);
  }

  const InputGroup<Dot>* inputs = pass.inputs;
  const uint8_t* group = pass.panel;
  uintptr_t ahead = pass.ahead;
  const int64_t ahead_step = pass.ahead_step;
  for (int left = pass.depth; left > 0; left -= int8::kGroup) {
    GroupSums<Dot, kRows> sums(inputs);
    const uint8_t* quads = group + int8::CodeOffset(pass.first_output, 0);
    int depth = std::min(left, int8::kGroup);
    // Hide the trip count: if GCC knows it is positive, it copies each sum.
    asm("" : "+r"(depth));
    for (int k = 0; k < depth; k += int8::kQuad) {
#pragma GCC unroll 2
      for (int line = 0; line < kLinesPerQuad; ++line) {
        PrefetchLine(reinterpret_cast<void*>(ahead + line * 64));
      }
      ahead += ahead_step;
      sums.AddQuad(k, quads);
      quads += int8::kQuadBytes;
    }
    sums.AddTo(group, pass.first_output, totals);
    inputs += kRows;
    group += int8::kGroupBytes;
  }

#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::StoreU(totals[i], kF32,
               out + i / kVectors * stride + i % kVectors * kLanes);
  }
}

// RunPass() for each tile height, indexed by the number of rows minus one.
template <class Dot>
constexpr auto kPassKernels = [
]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{&RunPass<Dot, kIndex + 1>...};
}
(std::make_integer_sequence<int, Dot::kTileRows>());

// One matrix product. Its rows are cut into tiles of nearly equal height, and a
// task multiplies one block of tiles by one panel.
template <class Dot>
class Int8Product {
 public:
  Int8Product(const MatmulParams& params, void* scratch)
      : params_(params),
        inputs_(static_cast<InputGroup<Dot>*>(scratch)),
        depth_(RoundUp(params.in.cols, int8::kBlock)),
        groups_(int8::Groups(depth_)),
        panel_bytes_(int8::PanelBytes(depth_)),
        tiles_(DivideUp(params.in.rows, Dot::kTileRows)) {}

  void Run(ThreadPool& pool) const {
    pool.ForEach(tiles_, [this](int tile, int) { QuantizeTile(tile); });

    // Smaller blocks would cost more in rereading weights than they save.
    const int64_t max_rows = std::max<int64_t>(
        32, kRowBlockBytes / (groups_ * sizeof(InputGroup<Dot>)));
    const int blocks = DivideUp<int64_t>(tiles_, max_rows / Dot::kTileRows);
    const int panels = DivideUp(params_.weights->rows, kPanelOutputs);
    pool.ForEach(blocks * panels, [&](int task, int) {
      const int64_t block = task / panels;
      MultiplyPanel(task % panels, block * tiles_ / blocks,
                    (block + 1) * tiles_ / blocks);
    });
  }

 private:
  int FirstRow(int64_t tile) const { return tile * params_.in.rows / tiles_; }

  void QuantizeTile(int tile) const {
    const int first_row = FirstRow(tile);
    const int rows = FirstRow(tile + 1) - first_row;
    for (int r = 0; r < rows; ++r) {
      QuantizeRow(params_.in.Row(first_row + r),
                  inputs_ + int64_t{first_row} * groups_ + r, rows);
    }
  }

  void QuantizeRow(const float* row, InputGroup<Dot>* to, int stride) const {
    const int inputs = params_.in.cols;
    Int8Group group;
    for (int first = 0; first < inputs; first += int8::kGroup, to += stride) {
      group.Rotate(int8::GroupDepth(inputs, first), [&](int k) HWY_ATTR {
        return LoadUpTo(row + std::min(first + k, inputs), inputs - first - k);
      });
      to->scale = group.Scale();
      to->first_sum =
          -int8::kWeightOffset * group.Round(to->scale, to->codes.bytes);
      Dot::Arrange(to->codes);
    }
  }

  void MultiplyPanel(int index, int first_tile, int end_tile) const {
    const uint8_t* panel =
        DataOf<uint8_t>(params_.weights->data) + index * panel_bytes_;
    // A single pass prefetches just ahead of itself. Several passes find this
    // panel cached, and together prefetch the next, which is likely ours too.
    const int passes = (end_tile - first_tile) * kPanelOutputs /
                       (kLanes * VectorsPerPass(FirstRow(first_tile + 1) -
                                                FirstRow(first_tile)));
    const int quads = depth_ / int8::kQuad;
    Pass<Dot> pass{
        .panel = panel,
        .depth = depth_,
        .ahead = reinterpret_cast<uintptr_t>(panel) +
                 (passes == 1 ? kStreamAheadBytes : panel_bytes_),
        .ahead_step = static_cast<int>(DivideUp(panel_bytes_, quads * passes))};

    const int first_output = index * kPanelOutputs;
    const int outputs =
        std::min(kPanelOutputs, params_.weights->rows - first_output);
    const bool direct = outputs == kPanelOutputs && params_.bias == nullptr;
    float staged[Dot::kTileRows * kPanelOutputs];
    for (int tile = first_tile; tile < end_tile; ++tile) {
      const int first_row = FirstRow(tile);
      const int rows = FirstRow(tile + 1) - first_row;
      const MatrixView out =
          params_.out.Rows(first_row, rows).Cols(first_output, outputs);
      pass.inputs = inputs_ + int64_t{first_row} * groups_;
      pass.out = direct ? out.Row(0) : staged;
      pass.out_stride = direct ? out.stride : kPanelOutputs;
      for (pass.first_output = 0; pass.first_output < outputs;
           pass.first_output += VectorsPerPass(rows) * kLanes) {
        kPassKernels<Dot>[rows - 1](pass);
        pass.ahead += int64_t{pass.ahead_step} * quads;
      }
      if (!direct) CopyOut(staged, first_output, out);
    }
  }

  void CopyOut(const float* staged, int first_output,
               const MatrixView& out) const {
    for (int c = 0; c < out.cols; c += kLanes) {
      const Floats bias =
          params_.bias == nullptr
              ? hn::Zero(kF32)
              : LoadUpTo(params_.bias + first_output + c, out.cols - c);
      for (int r = 0; r < out.rows; ++r) {
        const Floats total = hn::LoadU(kF32, staged + r * kPanelOutputs + c);
        StoreUpTo(hn::Add(total, bias), out.Row(r) + c, out.cols - c);
      }
    }
  }

  const MatmulParams& params_;
  InputGroup<Dot>* inputs_;  // For each tile, [groups, its rows].
  int depth_;
  int groups_;
  int64_t panel_bytes_;
  int tiles_;
};

void Multiply(const MatmulParams& params, bool vnni, void* scratch,
              ThreadPool& pool) {
  if (vnni) return Int8Product<VnniDot>(params, scratch).Run(pool);
  Int8Product<PlainDot>(params, scratch).Run(pool);
}

}  // namespace
}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quire::kernels {

int64_t Int8MatmulScratchBytes(const OperandLimits& limits) {
  return int64_t{limits.tokens} * int8::Groups(limits.matmul_inputs) *
         int8::kMaxInputGroupBytes;
}

void Int8Matmul(const MatmulParams& params, const CpuBackendOptions& options,
                void* scratch, ThreadPool& pool) {
  QUIRE_SIMD_FUNCTION(options.target, Multiply)
  (params, options.int8 == Int8Products::kVnni, scratch, pool);
}

}  // namespace quire::kernels
#endif  // HWY_ONCE
