// The CPU back end's layout of weights: unrounded, in consecutive zero-padded
// panels of kPanelWidth outputs. Panels of bf16 are compressed (coded_panel.h)
// and differ in size, so a table of their offsets comes first.

#ifndef QUIRE_KERNELS_CPU_MATMUL_PACKED_WEIGHTS_H_
#define QUIRE_KERNELS_CPU_MATMUL_PACKED_WEIGHTS_H_

#include <span>

#include "absl/status/statusor.h"
#include "common/rounding.h"
#include "kernels/cpu/matmul/panel.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/host_memory.h"
#include "kernels/layer_params.h"

namespace quire::kernels {

constexpr int PanelDepth(int inputs) { return RoundUp(inputs, kDepthBlock); }

inline std::span<const uint8_t> PanelOf(const PackedMatrix& weights,
                                        int index) {
  const int64_t* offsets = DataOf<int64_t>(weights.data) + index;
  PrefetchLine(offsets + 8);  // Panels are mostly taken in order.
  return {DataOf<uint8_t>(weights.data) + offsets[0],
          static_cast<size_t>(offsets[1] - offsets[0])};
}

absl::StatusOr<PackedMatrix> PackWeights(std::span<const HostMatrix> parts,
                                         HostArena& arena, ThreadPool& pool);

// Reads one embedding from its panel, so that tied weights need only one copy.
void EmbedRow(const PackedMatrix& table, int id, float* out);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_PACKED_WEIGHTS_H_
