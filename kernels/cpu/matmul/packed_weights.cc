#include "kernels/cpu/matmul/packed_weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "common/status.h"
#include "kernels/cpu/matmul/coded_panel.h"
#include "kernels/host_backend.h"

namespace quire::kernels {
namespace {

// FillColumns() for a matrix that is stored transposed, as GPT-2's are. Each
// k's values are contiguous, but too far from the next k's for the hardware
// prefetcher.
template <DType kDType>
void FillColumnsFromTransposed(const HostMatrix& part, int first_row, int count,
                               int first_column, Stored<kDType>* panel) {
  constexpr int kSize = SizeOf(kDType);
  const int64_t step = part.col_stride * kSize;
  for (int k = 0; k < part.cols; ++k) {
    const std::byte* from =
        static_cast<const std::byte*>(part.data) + first_row * kSize + k * step;
    for (int at = 0; at < count * kSize; at += kLineBytes) {
      __builtin_prefetch(from + kDepthBlock * step + at);
    }
    Stored<kDType>* to =
        panel + PanelIndex(kDType, kPanelWidth, k, first_column);
    if constexpr (PanelRun(kDType) == 1) {
      std::memcpy(to, from, count * kSize);
    } else {
      for (int i = 0; i < count; ++i) {
        std::memcpy(to + i * PanelRun(kDType), from + i * kSize, kSize);
      }
    }
  }
}

// Copies rows [first_row, first_row + count) of `part` to a panel's columns,
// from `first_column`. It goes a few k at a time, which keeps both sides of the
// transposition in L1.
template <DType kDType>
void FillColumns(const HostMatrix& part, int first_row, int count,
                 int first_column, Stored<kDType>* panel) {
  if (count <= 0) return;
  if (part.row_stride == 1) {
    return FillColumnsFromTransposed<kDType>(part, first_row, count,
                                             first_column, panel);
  }
  constexpr int kSize = SizeOf(kDType);
  constexpr int kRun = PanelRun(kDType);
  constexpr int kPrefetchBytes = 4 * kLineBytes;
  const int64_t step = part.col_stride * kSize;
  for (int k = 0; k < part.cols; k += kDepthBlock) {
    const int depth = std::min(kDepthBlock, part.cols - k);
    for (int i = 0; i < count; ++i) {
      const std::byte* from = static_cast<const std::byte*>(part.data) +
                              (first_row + i) * part.row_stride * kSize +
                              k * step;
      Stored<kDType>* to =
          panel + PanelIndex(kDType, kPanelWidth, k, first_column + i);
      if (step == kSize && depth == kDepthBlock) {
        // The hardware prefetcher tracks fewer streams than a panel has rows.
        __builtin_prefetch(from + kPrefetchBytes);
#pragma GCC unroll 16
        for (int j = 0; j < kDepthBlock; j += kRun) {
          std::memcpy(to + j * kPanelWidth, from + j * kSize, kRun * kSize);
        }
        continue;
      }
      for (int j = 0; j < depth; ++j) {
        std::memcpy(to + PanelIndex(kDType, kPanelWidth, j, 0), from + j * step,
                    kSize);
      }
    }
  }
}

int64_t PlainBytes(const PackedMatrix& packed) {
  return int64_t{PanelDepth(packed.cols)} * kPanelWidth * SizeOf(packed.dtype);
}

void FillPanel(std::span<const HostMatrix> parts, int index,
               const PackedMatrix& packed, std::byte* panel) {
  const int panel_begin = index * kPanelWidth;
  const int panel_end = panel_begin + kPanelWidth;
  if (panel_end > packed.rows || packed.cols % kDepthBlock != 0) {
    std::memset(panel, 0, PlainBytes(packed));
  }
  int part_begin = 0;
  for (const HostMatrix& part : parts) {
    const int begin = std::max(panel_begin, part_begin);
    const int end = std::min(panel_end, part_begin + part.rows);
    WithDType(packed.dtype, [&](auto dtype) {
      FillColumns<dtype()>(part, begin - part_begin, end - begin,
                           begin - panel_begin,
                           reinterpret_cast<Stored<dtype()>*>(panel));
    });
    part_begin += part.rows;
  }
}

// This and PackCodedPanels() fill in `offsets`, whose first entry must be set.

void PackPlainPanels(std::span<const HostMatrix> parts,
                     const PackedMatrix& packed, std::span<int64_t> offsets,
                     ThreadPool& pool) {
  for (size_t i = 1; i < offsets.size(); ++i) {
    offsets[i] = offsets[i - 1] + PlainBytes(packed);
  }
  pool.ForEach(offsets.size() - 1, [&](int index, int) {
    FillPanel(parts, index, packed, packed.data.get() + offsets[index]);
  });
}

// A panel's offset depends on the sizes of those before it. So panels are coded
// into temporary slots, in batches that fit the cache, and then copied.
absl::Status PackCodedPanels(std::span<const HostMatrix> parts,
                             const PackedMatrix& packed,
                             std::span<int64_t> offsets, ThreadPool& pool) {
  constexpr int64_t kBatchBytesPerThread = 512 << 10;
  const int panels = offsets.size() - 1;
  const int depth = PanelDepth(packed.cols);
  const int64_t slot_bytes = MaxCodedBytes(depth);
  const int batch = std::min<int64_t>(
      panels, pool.threads() * DivideUp(kBatchBytesPerThread, slot_bytes));
  QUIRE_ASSIGN_OR_RETURN(const Buffer slots,
                         AllocateHost((batch + pool.threads()) * slot_bytes));
  const auto slot = [&](int i) { return slots.get() + i * slot_bytes; };

  for (int first = 0; first < panels; first += batch) {
    const int count = std::min(batch, panels - first);
    int64_t* starts = &offsets[first];
    pool.ForEach(count, [&](int i, int thread) {
      std::byte* plain = slot(batch + thread);
      FillPanel(parts, first + i, packed, plain);
      starts[i + 1] = EncodePanel(reinterpret_cast<uint16_t*>(plain), depth,
                                  reinterpret_cast<uint8_t*>(slot(i)));
    });
    std::partial_sum(starts, starts + count + 1, starts);
    pool.ForEach(count, [&](int i, int) {
      std::memcpy(packed.data.get() + starts[i], slot(i),
                  starts[i + 1] - starts[i]);
    });
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PackedMatrix> PackWeights(std::span<const HostMatrix> parts,
                                         HostArena& arena, ThreadPool& pool) {
  QUIRE_ASSIGN_OR_RETURN(PackedMatrix packed, StackedShape(parts));
  const bool coded = packed.dtype == DType::kBf16;
  const int panels = DivideUp(packed.rows, kPanelWidth);
  const int64_t table_bytes =
      RoundUp<int64_t>((panels + 1) * sizeof(int64_t), kLineBytes);
  const int64_t max_bytes =
      table_bytes + panels * (coded ? MaxCodedBytes(PanelDepth(packed.cols))
                                    : PlainBytes(packed));
  QUIRE_ASSIGN_OR_RETURN(packed.data, arena.Allocate(max_bytes));
  const std::span offsets(DataOf<int64_t>(packed.data), panels + 1);
  offsets[0] = table_bytes;
  if (coded) {
    QUIRE_RETURN_IF_ERROR(PackCodedPanels(parts, packed, offsets, pool));
  } else {
    PackPlainPanels(parts, packed, offsets, pool);
  }
  packed.bytes = offsets.back();
  arena.TakeBack(max_bytes - packed.bytes);
  return packed;
}

void EmbedRow(const PackedMatrix& table, int id, float* out) {
  const uint8_t* panel = PanelOf(table, id / kPanelWidth).data();
  const int column = id % kPanelWidth;
  if (table.dtype == DType::kBf16) {
    DecodeColumn(panel, PanelDepth(table.cols), column,
                 {out, out + table.cols});
    return;
  }
  for (int k = 0; k < table.cols; ++k) {
    out[k] = LoadElement(panel, table.dtype,
                         PanelIndex(table.dtype, kPanelWidth, k, column));
  }
}

}  // namespace quire::kernels
