#include "kernels/cuda/matmul/dense_gemm.cuh"
#include "kernels/cuda/matmul/dense_gemm.h"
#include "kernels/cuda/matmul/dense_weights.cuh"
#include "kernels/cuda/resident_blocks.cuh"

namespace quire::kernels::cuda {
namespace {

// With more tokens, blocks this narrow would load more inputs than weights, and
// wider ones would be too few to fill the device.
constexpr int kMaxTokens = 16;

template <typename T, typename Tiling>
void LaunchTiles(const DenseGemm& gemm, Launcher& launcher) {
  using Weights = PlainWeights<T, Tiling>;
  const auto kernel = DenseGemmKernel<T, Tiling, Weights>;
  const LaunchShape shape = {
      dim3(DivideUp(gemm.epilogue.pairs(), Tiling::kPairs)), Tiling::kThreads,
      DenseTile<T, Tiling, Weights>::kSharedBytes};
  ResidentBlocks(kernel, shape, launcher);  // Raises its shared-memory limit.
  launcher.Launch(kernel, shape, gemm);
}

void Launch(const MatmulParams& matmul, Epilogue epilogue, Launcher& launcher) {
  epilogue.outputs = matmul.weights->rows;
  epilogue.bias = matmul.bias;
  const DenseGemm gemm = {matmul.in, matmul.weights->data.get(), epilogue};
  const int tokens = matmul.in.rows;
  WithActivationType(matmul.in.dtype, [&](auto element) {
    using T = decltype(element);
    const auto launch = tokens <= 8 ? LaunchTiles<T, DenseTiling<8>>
                                    : LaunchTiles<T, DenseTiling<kMaxTokens>>;
    launch(gemm, launcher);
  });
}

int32_t NormParts(int32_t width) { return DivideUp(width, 2 * kPairLanes); }

}  // namespace

int64_t DeferredNormBytes(int32_t width) {
  return int64_t{kMaxTokens} * NormParts(width) * sizeof(float);
}

bool FitsDenseGemm(const MatmulParams& matmul) {
  const MatrixView& in = matmul.in;
  return in.rows > 0 && in.rows <= kMaxTokens && HasVectors(kChunkElements, in);
}

// Only bf16 will do, since an undivided row could overflow f16.
bool FitsDenseGemm(const AddNormParams& norm) {
  return norm.kind == NormKind::kRms && norm.bias == nullptr &&
         norm.out.dtype == DType::kBf16;
}

// A block has only part of a head, so it cannot apply a norm, and it pairs
// elements half a head apart, so RoPE must cover the whole head.
bool FitsDenseGemm(const RopeStoreParams& rope_store) {
  const MatrixView& rotations = rope_store.rotations;
  return rope_store.q_norm == nullptr && rope_store.k_norm == nullptr &&
         (rotations.empty() ||
          rotations.cols == rope_store.cache.shape.head_dim);
}

void DenseMatmul(const MatmulParams& matmul, const DeferredNorm& in_norm,
                 Launcher& launcher) {
  Launch(matmul, {.in_norm = in_norm, .out = matmul.out}, launcher);
}

void DenseActivation(const MatmulParams& matmul, const DeferredNorm& in_norm,
                     const ActivationParams& activation, Launcher& launcher) {
  const bool gated = !activation.multiplier.empty();
  Launch(matmul,
         {.kind = gated ? EpilogueKind::kGate : EpilogueKind::kActivate,
          .span = Divisor(gated ? activation.in.cols : kPairLanes),
          .in_norm = in_norm,
          .out = activation.out,
          .activation = activation.kind},
         launcher);
}

void DenseRopeStore(const MatmulParams& matmul, const DeferredNorm& in_norm,
                    const RopeStoreParams& rope_store, Launcher& launcher) {
  const KvShape& shape = rope_store.cache.shape;
  Launch(matmul,
         {.kind = EpilogueKind::kRopeStore,
          .span = Divisor(shape.head_dim / 2),
          .in_norm = in_norm,
          .out = rope_store.q,
          .rope = rope_store,
          .q_heads = rope_store.q.cols / shape.head_dim,
          .block_size = Divisor(shape.block_size)},
         launcher);
}

DeferredNorm DenseAddNorm(const MatmulParams& matmul, const AddNormParams& norm,
                          float* squares, Launcher& launcher) {
  const int32_t width = norm.residual.cols;
  const DeferredNorm deferred = {squares, NormParts(width), width,
                                 norm.epsilon};
  Launch(matmul,
         {.kind = EpilogueKind::kAddNorm,
          .out = norm.out,
          .residual = norm.residual,
          .norm_weight = norm.weight,
          .out_norm = deferred},
         launcher);
  return deferred;
}

}  // namespace quire::kernels::cuda
