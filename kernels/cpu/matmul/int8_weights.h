// Weights quantised to 8 bits, in the panels of int8_layout.h.

#ifndef QUIRE_KERNELS_CPU_MATMUL_INT8_WEIGHTS_H_
#define QUIRE_KERNELS_CPU_MATMUL_INT8_WEIGHTS_H_

#include <span>

#include "absl/status/statusor.h"
#include "kernels/cpu/simd_target.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/host_memory.h"
#include "kernels/layer_params.h"

namespace quire::kernels {

// Quantises and packs `parts`. The packed bytes do not depend on `target`.
absl::StatusOr<PackedMatrix> PackInt8Weights(std::span<const HostMatrix> parts,
                                             SimdTarget target,
                                             HostArena& arena,
                                             ThreadPool& pool);

// Dequantises one embedding, so that tied weights need only one copy.
using EmbedRowKernel = void (*)(const PackedMatrix& table, int id, float* out);
EmbedRowKernel Int8EmbedRowFor(SimdTarget target);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_INT8_WEIGHTS_H_
