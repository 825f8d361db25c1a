// The 8-bit form of a matrix product's operands.
//
// A row of weights or of activations is padded with zeros to whole blocks. Each
// block is rotated by the same Hadamard matrix, which preserves dot products
// but spreads an outlier over its block. Each group of blocks is then rounded
// to codes in [-127, 127] that share one scale.

#ifndef QUIRE_KERNELS_CPU_MATMUL_INT8_LAYOUT_H_
#define QUIRE_KERNELS_CPU_MATMUL_INT8_LAYOUT_H_

#include <algorithm>
#include <cstdint>

#include "common/rounding.h"

namespace quire::kernels::int8 {

inline constexpr int kBlock = 64;
inline constexpr int kGroup = 128;  // A row's last group may be one block.

// Returns the sign that element `index` gets before the rotation, which would
// otherwise turn the block's mean into one outlier. The pattern is arbitrary.
constexpr float BlockSign(int index) {
  return (0x9E3779B97F4A7C15 >> index & 1) != 0 ? -1 : 1;
}

// A quad is the consecutive codes that one instruction adds into one lane.
inline constexpr int kQuad = 4;

constexpr int Groups(int inputs) { return DivideUp(inputs, kGroup); }

// Returns the padded size of the group that starts at input `first`.
constexpr int GroupDepth(int inputs, int first) {
  return std::min(kGroup, RoundUp(inputs, kBlock) - first);
}

// Weights are kept in panels of kPanelOutputs outputs. For each group, a panel
// has its scales in bf16 and then its codes, [depth / kQuad, outputs, kQuad].
inline constexpr int kPanelOutputs = 32;
inline constexpr int kScaleBytes = kPanelOutputs * sizeof(uint16_t);
inline constexpr int kQuadBytes = kPanelOutputs * kQuad;
inline constexpr int kGroupBytes = kScaleBytes + kGroup * kPanelOutputs;

// Added to weights' codes, since the instructions need one unsigned operand.
inline constexpr int kWeightOffset = 128;

// Outputs c and c + 16 share a word, so that a shift or a mask widens scales.
constexpr int ScaleIndex(int output) { return output % 16 * 2 + output / 16; }

// Returns the byte offset, within a group, of `output`'s code for input `k`.
constexpr int CodeOffset(int output, int k) {
  return kScaleBytes + k / kQuad * kQuadBytes + output * kQuad + k % kQuad;
}

constexpr int64_t PanelBytes(int inputs) {
  return int64_t{Groups(inputs)} * kScaleBytes +
         int64_t{RoundUp(inputs, kBlock)} * kPanelOutputs;
}

// Room for a group of activations: codes of up to 16 bits, a scale and a sum.
inline constexpr int kMaxInputGroupBytes = 2 * kGroup + 8;

}  // namespace quire::kernels::int8

#endif  // QUIRE_KERNELS_CPU_MATMUL_INT8_LAYOUT_H_
