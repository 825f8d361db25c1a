#include "kernels/cpu/matmul/int8_weights.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "common/status.h"
#include "kernels/cpu/matmul/int8_layout.h"
#include "kernels/host_backend.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/int8_weights.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/matmul/int8_quantize-inl.h"
#include "kernels/cpu/simd_dispatch.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {
namespace {

// Rotating both operands multiplies a product by kBlock, so the weights' stored
// scales are divided by it.
constexpr float kRotationGain = int8::kBlock;

template <DType kDType>
HWY_INLINE Floats Widen(const Stored<kDType>* from) {
  if constexpr (kDType == DType::kF32) {
    return hn::LoadU(kF32, from);
  } else if constexpr (kDType == DType::kF16) {
    return LoadF16(from);
  } else {
    const hn::Rebind<uint16_t, hn::ScalableTag<float>> halves;
    return hn::BitCast(
        kF32, hn::ShiftLeft<16>(hn::PromoteTo(kU32, hn::LoadU(halves, from))));
  }
}

// Rotates the group of a row that starts at input `first`.
template <DType kDType>
void ReadGroup(const HostMatrix& part, int row, int first, Int8Group& group) {
  constexpr int kSize = SizeOf(kDType);
  const int count = std::min(int8::kGroup, part.cols - first);
  const std::byte* from =
      static_cast<const std::byte*>(part.data) +
      (row * part.row_stride + first * part.col_stride) * kSize;
  alignas(64) Stored<kDType> elements[int8::kGroup];
  if (part.col_stride == 1 && count == int8::kGroup) {
    std::memcpy(elements, from, sizeof(elements));
  } else {
    std::memset(elements, 0, sizeof(elements));
    for (int k = 0; k < count; ++k) {
      std::memcpy(elements + k, from + k * part.col_stride * kSize, kSize);
    }
  }
  group.Rotate(int8::GroupDepth(part.cols, first),
               [&](int k) HWY_ATTR { return Widen<kDType>(elements + k); });
}

// Writes one output's scale and codes into a group of a panel.
void WriteGroup(const Int8Group& group, int depth, int output, std::byte* to) {
  // Rounded up to bf16, so that codes stay in range.
  const uint16_t scale =
      (std::bit_cast<uint32_t>(group.Scale() / kRotationGain) + 0xFFFF) >> 16;
  reinterpret_cast<uint16_t*>(to)[int8::ScaleIndex(output)] = scale;
  alignas(64) int8_t codes[int8::kGroup];
  group.Round(Bf16ToFloat(scale) * kRotationGain, codes);
  to += int8::CodeOffset(output, 0);
#pragma GCC unroll 16
  for (int quad = 0; quad < depth / int8::kQuad; ++quad) {
    uint32_t word = 0;
    std::memcpy(&word, codes + quad * int8::kQuad, sizeof(word));
    word ^= int8::kWeightOffset * 0x01010101U;
    std::memcpy(to + quad * int8::kQuadBytes, &word, sizeof(word));
  }
}

// Quantises rows [first_row, first_row + count) of `part` into a panel's
// outputs, from `first_output`. Going one group at a time keeps the writes in
// L1.
void FillOutputs(const HostMatrix& part, int first_row, int count,
                 int first_output, std::byte* panel) {
  const auto read =
      WithDType(part.dtype, [](auto dtype) { return &ReadGroup<dtype()>; });
  Int8Group group;
  for (int first = 0; first < part.cols; first += int8::kGroup) {
    for (int i = 0; i < count; ++i) {
      read(part, first_row + i, first, group);
      WriteGroup(group, int8::GroupDepth(part.cols, first), first_output + i,
                 panel);
    }
    panel += int8::kGroupBytes;
  }
}

void Int8EmbedRow(const PackedMatrix& table, int id, float* out) {
  const int output = id % int8::kPanelOutputs;
  const uint8_t* panel =
      DataOf<uint8_t>(table.data) +
      id / int8::kPanelOutputs * int8::PanelBytes(table.cols);
  for (int first = 0; first < table.cols; first += int8::kBlock) {
    const uint8_t* group = panel + first / int8::kGroup * int8::kGroupBytes;
    const float scale =
        LoadElement(group, DType::kBf16, int8::ScaleIndex(output));
    float values[int8::kBlock];
    for (int k = 0; k < int8::kBlock; ++k) {
      const int code =
          group[int8::CodeOffset(output, first % int8::kGroup + k)];
      values[k] = scale * static_cast<float>(code - int8::kWeightOffset);
    }
    Int8Block block([&](int k)
                        HWY_ATTR { return hn::LoadU(kF32, values + k); });
    block.Transform();
    block.FlipSigns();
    block.Store(values);
    std::copy_n(values, std::min(int8::kBlock, table.cols - first),
                out + first);
  }
}

}  // namespace
}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quire::kernels {

absl::StatusOr<PackedMatrix> PackInt8Weights(std::span<const HostMatrix> parts,
                                             SimdTarget target,
                                             HostArena& arena,
                                             ThreadPool& pool) {
  QUIRE_ASSIGN_OR_RETURN(PackedMatrix packed, StackedShape(parts));
  const int panels = DivideUp(packed.rows, int8::kPanelOutputs);
  const int64_t panel_bytes = int8::PanelBytes(packed.cols);
  packed.quantized = true;
  packed.bytes = panels * panel_bytes;
  QUIRE_ASSIGN_OR_RETURN(packed.data, arena.Allocate(packed.bytes));
  const auto fill = QUIRE_SIMD_FUNCTION(target, FillOutputs);
  pool.ForEach(panels, [&](int index, int) {
    std::byte* panel = packed.data.get() + index * panel_bytes;
    const int first_row = index * int8::kPanelOutputs;
    if (first_row + int8::kPanelOutputs > packed.rows) {
      std::memset(panel, 0, panel_bytes);
    }
    int start = -first_row;  // The part's first output, relative to the panel.
    for (const HostMatrix& part : parts) {
      const int begin = std::max(start, 0);
      const int end = std::min(start + part.rows, int8::kPanelOutputs);
      if (begin < end) fill(part, begin - start, end - begin, begin, panel);
      start += part.rows;
    }
  });
  return packed;
}

EmbedRowKernel Int8EmbedRowFor(SimdTarget target) {
  return QUIRE_SIMD_FUNCTION(target, Int8EmbedRow);
}

}  // namespace quire::kernels
#endif  // HWY_ONCE
