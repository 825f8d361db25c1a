// Chooses and launches the attention kernels for one number type. Each type is
// compiled in a file of its own, so that the two build in parallel.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_LAUNCH_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_LAUNCH_CUH_

#include <algorithm>

#include "kernels/cuda/attention/kernel.cuh"
#include "kernels/cuda/resident_blocks.cuh"

namespace quire::kernels::cuda {

// `max_tasks` bounds the work, whatever the lengths turn out to be.
template <typename T, typename Tiling, typename Variant>
void LaunchOnList(const AttentionArguments& arguments, int64_t max_tasks,
                  Launcher& launcher) {
  const auto kernel = AttentionKernel<T, Tiling, Variant>;
  LaunchShape shape{.threads = Tiling::kThreads,
                    .shared_bytes = sizeof(typename Tiling::Shared)};
  shape.grid.x =
      std::min<int64_t>(ResidentBlocks(kernel, shape, launcher), max_tasks);
  launcher.Launch(kernel, shape, arguments);
}

template <typename T, typename Variant, int kHeadDim>
void LaunchPrefill(const AttentionArguments& arguments, Launcher& launcher) {
  const AttentionParams& params = arguments.params;
  const int64_t max_tasks = std::min<int64_t>(
      MaxPrefillRowTiles(params.q.rows, params.batch.num_seqs,
                         arguments.group.value(), kHeadDim) *
          arguments.kv_heads.value() * arguments.max_chunk_splits,
      kMaxPrefillBlocksPerSm * launcher.multiprocessors);
  if (launcher.wgmma && FitsWgmma(params.cache.shape) &&
      !GeneralVariant::IsNeeded(params)) {
    LaunchWgmmaPrefill(arguments, max_tasks, launcher);
  } else {
    LaunchOnList<T, Tiling<kHeadDim, false, Variant>, Variant>(
        arguments, max_tasks, launcher);
  }
}

template <typename T>
void LaunchMerge(const AttentionArguments& arguments, Launcher& launcher) {
  const AttentionParams& params = arguments.params;
  const int64_t max_tasks = params.q.rows * params.q_heads *
                            DivideUp(arguments.value_dim, kMergeColumns);
  const dim3 grid(std::min<int64_t>(max_tasks, 8 * launcher.multiprocessors));
  launcher.Launch(MergeSplitsKernel<T>, {grid, kWarpSize}, arguments);
}

template <typename T, typename Variant, int kHeadDim>
void Launch(const AttentionArguments& arguments, Launcher& launcher) {
  using Decode = Tiling<kHeadDim, true, Variant>;
  const AttentionBatch& batch = arguments.params.batch;
  if (!batch.only_decodes)
    LaunchPrefill<T, Variant, kHeadDim>(arguments, launcher);
  LaunchOnList<T, Decode, Variant>(
      arguments,
      MaxDecodeItems(batch.num_seqs, arguments.max_decode_splits,
                     arguments.group.value()) *
          arguments.kv_heads.value(),
      launcher);
  if ((!batch.only_decodes && arguments.max_chunk_splits > 1) ||
      (Decode::kLatent && arguments.max_decode_splits > 1)) {
    LaunchMerge<T>(arguments, launcher);
  }
}

using LaunchFunction = void(const AttentionArguments&, Launcher&);

// Lists every compiled instance. A head is zero-padded to the next listed size.
template <typename T>
LaunchFunction* ChooseLaunch(const AttentionParams& params) {
  const KvShape& shape = params.cache.shape;
  const int dim = shape.head_dim;
  const bool fp8 = shape.dtype == DType::kFp8;
  if (shape.latent()) return Launch<T, GeneralVariant, kLatentTileDim>;
  if (GeneralVariant::IsNeeded(params) || (fp8 && dim > 128)) {
    return dim <= 128 ? Launch<T, GeneralVariant, 128>
                      : Launch<T, GeneralVariant, 256>;
  }
  if (fp8) {
    return dim <= 64 ? Launch<T, Fp8Variant, 64> : Launch<T, Fp8Variant, 128>;
  }
  return dim <= 64    ? Launch<T, PlainVariant, 64>
         : dim <= 80  ? Launch<T, PlainVariant, 80>
         : dim <= 96  ? Launch<T, PlainVariant, 96>
         : dim <= 128 ? Launch<T, PlainVariant, 128>
                      : Launch<T, PlainVariant, 256>;
}

template <typename T>
void LaunchAttentionKernels(const AttentionArguments& arguments,
                            Launcher& launcher) {
  ChooseLaunch<T>(arguments.params)(arguments, launcher);
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_LAUNCH_CUH_
