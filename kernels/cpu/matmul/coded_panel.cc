#include "kernels/cpu/matmul/coded_panel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

namespace quire::kernels {
namespace {

constexpr int kUnitWeights = kUnitDepth * kPanelWidth;
// A magnitude is a high byte without its sign. Codes span this many of them.
constexpr int kCodedMagnitudes = kCodes / 2;
constexpr int kMagnitudes = 128;

// The loops over a unit have fixed lengths, so that the compiler vectorises
// them.

struct MagnitudeRange {
  int lowest = 0;
  int highest = 0;

  // Returns the lowest base at which the codes reach `highest`.
  int FirstBase() const { return std::max(0, highest - kCodedMagnitudes + 1); }
};

MagnitudeRange RangeOf(const uint16_t* unit) {
  int16_t lowest = INT16_MAX;
  int16_t highest = 0;
  for (int i = 0; i < kUnitWeights; ++i) {
    const auto size = static_cast<int16_t>(unit[i] & 0x7FFF);
    lowest = std::min(lowest, size);
    highest = std::max(highest, size);
  }
  return {lowest >> 8, highest >> 8};
}

// Returns the base (lowest coded magnitude) that leaves the fewest units wide.
int ChooseBase(const std::vector<MagnitudeRange>& ranges) {
  std::array<int, kMagnitudes> covered = {};
  for (const MagnitudeRange& range : ranges) {
    for (int base = range.FirstBase(); base <= range.lowest; ++base) {
      ++covered[base];
    }
  }
  return std::max_element(covered.begin(),
                          covered.end() - (kCodedMagnitudes - 1)) -
         covered.begin();
}

void EncodeUnit(const uint16_t* unit, int base, bool wide, uint8_t* to) {
  constexpr int kRunColumns = 4;
  uint16_t ordered[kUnitWeights];
  for (int pair = 0; pair < kUnitWeights; pair += kLineBytes) {
#pragma GCC unroll 8
    for (int column = 0; column < kPanelWidth; column += kRunColumns) {
      std::memcpy(ordered + pair + PlaceInLine(column),
                  unit + pair + 2 * column, 2 * kRunColumns * sizeof(*unit));
    }
  }
  uint8_t lines[2 * kUnitWeights];
  uint8_t* high = lines + kUnitWeights;
  for (int i = 0; i < kUnitWeights; ++i) {
    lines[i] = ordered[i] & 0xFF;
    high[i] = ordered[i] >> 8;
  }
  if (wide) {
    std::memcpy(to, lines, UnitBytes(true));
    return;
  }
  const auto code = [base](uint8_t byte) -> uint8_t {
    return ((byte - base) & 7) | (byte >> 4 & 8);
  };
  for (int i = 0; i < kLineBytes; ++i) {
    high[i] = code(high[i]) | code(high[kLineBytes + i]) << 4;
  }
  std::memcpy(to, lines, UnitBytes(false));
}

}  // namespace

int64_t EncodePanel(const uint16_t* plain, int depth, uint8_t* coded) {
  std::vector<MagnitudeRange> ranges(depth / kUnitDepth);
  for (size_t unit = 0; unit < ranges.size(); ++unit) {
    ranges[unit] = RangeOf(plain + unit * kUnitWeights);
  }
  const int base = ChooseBase(ranges);

  int64_t bytes = CodedHeaderBytes(depth);
  std::memset(coded, 0, bytes);
  for (int code = 0; code < kCodes; ++code) {
    coded[code] = (base + (code & 7)) | (code & 8) << 4;
  }
  for (size_t unit = 0; unit < ranges.size(); ++unit) {
    const bool wide =
        base < ranges[unit].FirstBase() || base > ranges[unit].lowest;
    if (wide) coded[kCodes + unit / 8] |= 1 << unit % 8;
    EncodeUnit(plain + unit * kUnitWeights, base, wide, coded + bytes);
    bytes += UnitBytes(wide);
  }
  return bytes;
}

void DecodeColumn(const uint8_t* coded, int depth, int column,
                  std::span<float> to) {
  const uint8_t* from = coded + CodedHeaderBytes(depth) + PlaceInLine(column);
  for (size_t k = 0; k < to.size(); ++k) {
    const size_t unit = k / kUnitDepth;
    const bool wide = (coded[kCodes + unit / 8] >> unit % 8 & 1) != 0;
    const size_t pair = k / 2 % 2;
    const uint8_t* low = from + pair * kLineBytes + k % 2;
    const uint32_t high =
        wide ? low[2 * kLineBytes]
             : coded[from[2 * kLineBytes + k % 2] >> 4 * pair & 0xF];
    to[k] = std::bit_cast<float>(high << 24 | uint32_t{*low} << 16);
    if ((k + 1) % kUnitDepth == 0) from += UnitBytes(wide);
  }
}

}  // namespace quire::kernels
