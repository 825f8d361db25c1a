// The CUDA versions of Operations, except attention and matrix products.
//
// Each only launches kernels, whose grids depend on the views' sizes and
// alignment but never on their contents, so a graph can capture it. Views may
// have any width, stride and alignment, but are fastest when rows are 16-byte
// aligned and a multiple of 8 elements wide. Activations are bf16 or f16.

#ifndef QUIRE_KERNELS_CUDA_OPERATIONS_H_
#define QUIRE_KERNELS_CUDA_OPERATIONS_H_

#include <cstdint>

#include "common/rounding.h"
#include "kernels/cuda/launcher.h"
#include "kernels/layer_params.h"
#include "kernels/sample_params.h"
#include "kernels/step_params.h"

namespace quire::kernels::cuda {

// A PackedMatrix is row-major in the activation type, with this row stride.
constexpr int64_t PackedStride(int64_t cols) { return RoundUp(cols, 8); }

void Scatter(const ScatterParams& params, Launcher& launcher);
void PrepareBatch(const PrepareBatchParams& params, Launcher& launcher);
void AdvanceSlots(const AdvanceSlotsParams& params, Launcher& launcher);
void Embed(const EmbedParams& params, Launcher& launcher);
void AddNorm(const AddNormParams& params, Launcher& launcher);
void Rotations(const RotationsParams& params, Launcher& launcher);
void Activation(const ActivationParams& params, Launcher& launcher);
void SoftCap(const SoftCapParams& params, Launcher& launcher);
void GatherRows(const GatherRowsParams& params, Launcher& launcher);

// The cache must be in KvOrder::kStrided and have the type of q, or be FP8.
// Slots must be below 2^31, though offsets into the cache need not be.
void RopeStore(const RopeStoreParams& params, Launcher& launcher);
void LatentStore(const LatentStoreParams& params, Launcher& launcher);

// out = sums + bias.
struct AddBiasParams {
  MatrixView sums;              // [tokens, outputs], f32
  const float* bias = nullptr;  // [outputs]
  MatrixView out;  // [tokens, outputs], activation or f32; may be `sums`
};
void AddBias(const AddBiasParams& params, Launcher& launcher);

// Converts an array to a different, 16-bit type.
struct ConvertParams {
  const void* from = nullptr;
  DType from_dtype = DType::kF32;
  void* to = nullptr;
  DType to_dtype = DType::kBf16;
  int32_t count = 0;
  // Counts the finite values that became infinite.
  int32_t* overflows = nullptr;
};
void Convert(const ConvertParams& params, Launcher& launcher);

inline constexpr int32_t kMaxVocabSize = 1 << 20;

// Returns the workspace size for up to `rows` x `vocab_size` logits.
int64_t SampleWorkspaceBytes(int32_t rows, int32_t vocab_size);

// The workspace need not be initialised, and keeps nothing between calls. Every
// byte of the tokens and reports is written.
void Sample(const SampleParams& params, void* workspace, Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_OPERATIONS_H_
