// wgmma, for 16-bit inputs and f32 sums, with A in registers.

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "tests/gpu_emulator/instructions/decoder.h"
#include "tests/gpu_emulator/instructions/fragment_layouts.h"
#include "tests/gpu_emulator/instructions/matrix_descriptor.h"
#include "tests/gpu_emulator/instructions/narrow_floats.h"
#include "tests/gpu_emulator/machine/block.h"

namespace quire::emulator {

namespace {

constexpr int kWarpRows = 16;
constexpr int kDepth = 16;
constexpr int kMaxColumns = 256;
constexpr int kLineElements = 8;  // In 16 bytes, which the swizzle keeps whole.
constexpr int kPassBytes = 128;

struct Operands {
  int columns = 0;
  std::vector<Row> sums;
  std::vector<Row> a_fragments;
  Row b_descriptor = kSinkRow;
  Predicate accumulates;
  bool b_transposed = false;
};

// A's rows or B's columns.
using Lines = float[kMaxColumns][kDepth];

// What all of the warpgroup's threads have in a register, under `mask`.
uint64_t Uniform(Warpgroup warps, Row row, uint64_t mask) {
  const uint64_t first = warps[0][row][0];
  for (Warp& warp : warps) {
    uint64_t differences = 0;
    for (const uint64_t value : warp[row]) differences |= value ^ first;
    if ((differences & mask) != 0) {
      warp.Fail(0, "the warpgroup disagrees on a descriptor or on scale-d");
    }
  }
  return first & mask;
}

template <FloatFormat kFormat>
void ReadShared(Warpgroup warps, Row descriptor_row, int count, bool transposed,
                Lines& lines) {
  const MatrixDescriptor descriptor(Uniform(warps, descriptor_row, ~0ULL));
  if (!descriptor.IsEmulated()) {
    return warps[0].Fail(
        0, "only the 128-byte swizzle, with no base offset, is emulated");
  }
  uint32_t offsets[kMaxColumns * kDepth / kLineElements];
  size_t used = 0;
  for (int index = 0; index < count; index += transposed ? kLineElements : 1) {
    for (int k = 0; k < kDepth; k += transposed ? 1 : kLineElements) {
      offsets[used++] = descriptor.AddressOf(index, k, transposed);
    }
  }
  uint16_t elements[kMaxColumns * kDepth];
  Block& block = warps[0].block();
  block.memory().LoadForProduct(warps, {offsets, used},
                                reinterpret_cast<std::byte*>(elements));
  if (!block.ok()) return;
  block.counters(warps[0].site()).shared_passes +=
      count * kDepth * sizeof(uint16_t) / kPassBytes;

  for (int first = 0; first < count; first += kLineElements) {
    float wide[kLineElements * kDepth];
    for (int i = 0; i < kLineElements * kDepth; ++i) {
      wide[i] = Widen<kFormat>(elements[first * kDepth + i]);
    }
    if (!transposed) {
      std::memcpy(lines[first], wide, sizeof(wide));
      continue;
    }
    for (int i = 0; i < kLineElements; ++i) {
      for (int k = 0; k < kDepth; ++k) {
        lines[first + i][k] = wide[k * kLineElements + i];
      }
    }
  }
}

// Each warp holds its 16 rows of A as it would for mma.
template <FloatFormat kFormat>
void ReadFragments(Warpgroup warps, std::span<const Row> fragments,
                   Lines& rows) {
  for (int w = 0; w < kWarpgroupWarps; ++w) {
    for (int element = 0; element < 8; ++element) {
      const LaneValues& values = warps[w][fragments[element / 2]];
      float wide[kWarpSize];
      for (int lane = 0; lane < kWarpSize; ++lane) {
        wide[lane] = Widen<kFormat>(values[lane] >> element % 2 * 16);
      }
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const MatrixPlace place = PlaceInA(lane, element, /*packed=*/2);
        rows[w * kWarpRows + place.row][place.column] = wide[lane];
      }
    }
  }
}

// The operands are spread out to where their sums lie, a float for each lane,
// so that the many sums need no rearranging. Each four registers of sums are an
// mma's C: a register's number gives the half of the rows, and the columns
// repeat every four lanes.
constexpr int kVectorLanes = 8;
constexpr int kWarpVectors = kWarpSize / kVectorLanes;
using Vector [[gnu::vector_size(sizeof(float) * kVectorLanes)]] = float;
using SpreadRows = Vector[kDepth][2][kWarpVectors];
using SpreadColumns = Vector[kMaxColumns / 8][2][kDepth];

void Spread(const Lines& rows, int first_row, SpreadRows& spread) {
  for (int k = 0; k < kDepth; ++k) {
#pragma GCC unroll 64
    for (int i = 0; i < 2 * kWarpSize; ++i) {
      const int half = i / kWarpSize;
      const int lane = i % kWarpSize;
      spread[k][half][lane / kVectorLanes][lane % kVectorLanes] =
          rows[first_row + PlaceInC(lane, 2 * half).row][k];
    }
  }
}

void Spread(const Lines& columns, int count, SpreadColumns& spread) {
  for (int tile = 0; tile < count / 8; ++tile) {
    for (int odd = 0; odd < 2; ++odd) {
      for (int k = 0; k < kDepth; ++k) {
        Vector values = {};
        for (int lane = 0; lane < kVectorLanes; ++lane) {
          values[lane] = columns[8 * tile + PlaceInC(lane, odd).column][k];
        }
        spread[tile][odd][k] = values;
      }
    }
  }
}

void MultiplyAdd(const SpreadRows& a, const SpreadColumns& b, bool accumulates,
                 std::span<const Row> sums, Warp& warp) {
  const uint32_t kept_bits = accumulates ? ~0U : 0;
  for (size_t tile = 0; tile < sums.size() / 4; ++tile) {
    for (int odd = 0; odd < 2; ++odd) {
      Vector products[2][kWarpVectors] = {};
      for (int k = 0; k < kDepth; ++k) {
#pragma GCC unroll 8
        for (int i = 0; i < 2 * kWarpVectors; ++i) {
          products[i / kWarpVectors][i % kWarpVectors] +=
              a[k][i / kWarpVectors][i % kWarpVectors] * b[tile][odd][k];
        }
      }
      float by_lane[2][kWarpSize];
      std::memcpy(by_lane, products, sizeof(by_lane));
      for (int half = 0; half < 2; ++half) {
        LaneValues& values = warp[sums[4 * tile + 2 * half + odd]];
        for (int lane = 0; lane < kWarpSize; ++lane) {
          values[lane] = Narrow<kF32>(Widen<kF32>(values[lane] & kept_bits) +
                                      by_lane[half][lane]);
        }
      }
    }
  }
}

template <FloatFormat kFormat>
void Multiply(const Operands& operands, Warpgroup warps) {
  for (Warp& warp : warps) {
    warp.wgmma().Issue(warp, operands.sums, operands.a_fragments);
  }
  const bool accumulates = (Uniform(warps, operands.accumulates.row, 1) != 0) !=
                           operands.accumulates.negated;
  Lines a;
  ReadFragments<kFormat>(warps, operands.a_fragments, a);
  Lines b;
  ReadShared<kFormat>(warps, operands.b_descriptor, operands.columns,
                      operands.b_transposed, b);
  if (!warps[0].block().ok()) return;

  SpreadColumns columns;
  Spread(b, operands.columns, columns);
  for (int w = 0; w < kWarpgroupWarps; ++w) {
    SpreadRows rows;
    Spread(a, w * kWarpRows, rows);
    MultiplyAdd(rows, columns, accumulates, operands.sums, warps[w]);
  }
}

int TakeColumns(Decoder& decoder) {
  for (int columns = 8; columns <= kMaxColumns; columns += 8) {
    if (decoder.Take("m64n" + std::to_string(columns) + "k16")) return columns;
  }
  decoder.Fail("unknown shape");
  return 8;
}

Operands TakeOperands(Decoder& decoder) {
  Operands operands{.columns = TakeColumns(decoder)};
  operands.sums = decoder.Destinations(operands.columns / 2);
  operands.a_fragments = decoder.Sources(kU32Type, 4);
  decoder.ForgetRegisterUse();  // WgmmaPipeline::Issue has the rules for these.
  operands.b_descriptor = decoder.Source(kU64Type);
  operands.accumulates = decoder.Condition();
  for (int matrix = 0; matrix < 2; ++matrix) {
    if (decoder.Immediate() != 1) decoder.Fail("negation is not emulated");
  }
  operands.b_transposed = decoder.Immediate() != 0;
  return operands;
}

Action StartProduct(Decoder& decoder) {
  const Type sum = decoder.TakeType();
  const Type a = decoder.TakeType();
  const Type b = decoder.TakeType();
  if (sum.format != kF32 || a.format != b.format ||
      (a.format != kBf16 && a.format != kF16)) {
    return decoder.Fail("unknown combination of types");
  }
  const auto multiply = a.format == kBf16 ? Multiply<kBf16> : Multiply<kF16>;
  return WholeWarp(decoder, [=, operands = TakeOperands(decoder)](Warp& warp) {
    // The last warp to come works for all four, so that B is read only once.
    const std::optional<Warpgroup> warps = warp.block().GatherWarpgroup(warp);
    if (warps) multiply(operands, *warps);
  });
}

Action WarpgroupProduct(Decoder& decoder) {
  enum Kind { kProduct, kFence, kCommit, kWait };
  const int kind = decoder.RequireOneOf(
      {"mma_async", "fence", "commit_group", "wait_group"});
  if (kind == kProduct) return StartProduct(decoder);
  const uint32_t groups_left = kind == kWait ? decoder.Immediate() : 0;
  return WholeWarp(decoder, [=](Warp& warp) {
    if (kind == kFence) warp.wgmma().Fence(warp);
    if (kind == kCommit) warp.wgmma().Commit(warp);
    if (kind == kWait) warp.wgmma().Wait(warp, groups_left);
  });
}

}  // namespace

void AddWarpgroupProduct(InstructionSet& set) {
  set.general.insert({"wgmma", WarpgroupProduct});
}

}  // namespace quire::emulator
