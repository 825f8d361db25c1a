// Lossless compression of a panel of bf16 weights to about 12 bits each.
// Decoding one token is bound by reading the weights, so a quarter fewer bytes
// make it a third faster.
//
// A weight's high byte holds its sign and all but one bit of its exponent.
// Nearly all of a panel's weights lie within 16 powers of two, and so have one
// of 16 high bytes, which a 4-bit code names. A panel is:
//
//   16 bytes   the high byte of each code
//   flags      one bit per unit, set if it is wide; padded to a cache line
//   units      each with four k of every column, as three or four lines:
//                the low bytes of the first pair of k
//                the low bytes of the second
//                the codes of both, the first pair's in the low nibbles; or,
//                in a wide unit, a line of high bytes for each pair
//
// A unit is wide if any of its weights has no code: about one in fifty.

#ifndef QUIRE_KERNELS_CPU_MATMUL_CODED_PANEL_H_
#define QUIRE_KERNELS_CPU_MATMUL_CODED_PANEL_H_

#include <cstdint>
#include <span>

#include "common/rounding.h"
#include "kernels/cpu/matmul/panel.h"

namespace quire::kernels {

inline constexpr int kUnitDepth = 4;
inline constexpr int kCodes = 16;
inline constexpr int kLineBytes = 64;
static_assert(2 * kPanelWidth == kLineBytes, "a line has a byte of each pair");
static_assert(kDepthBlock == 8 * kUnitDepth, "a block has a byte of flags");

constexpr int CodedHeaderBytes(int depth) {
  return RoundUp(kCodes + depth / kDepthBlock, kLineBytes);
}

constexpr int UnitBytes(bool wide) { return (wide ? 4 : 3) * kLineBytes; }

constexpr int64_t MaxCodedBytes(int depth) {
  return CodedHeaderBytes(depth) +
         int64_t{depth} / kUnitDepth * UnitBytes(true);
}

// Returns the offset in a line of `column`'s even k; the odd k follows. In this
// order, interleaving low and high bytes per 16-byte lane sorts the columns.
constexpr int PlaceInLine(int column) {
  return column % 16 / 4 * 16 + column / 16 * 8 + column % 4 * 2;
}

// Compresses a plain bf16 panel into `coded`, and returns the bytes written.
int64_t EncodePanel(const uint16_t* plain, int depth, uint8_t* coded);

// Fills `to` with the first weights of `column`.
void DecodeColumn(const uint8_t* coded, int depth, int column,
                  std::span<float> to);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_CODED_PANEL_H_
