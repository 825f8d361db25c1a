// The dense GEMM's fused epilogues, each of which replaces a separate kernel.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_DENSE_EPILOGUE_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_DENSE_EPILOGUE_CUH_

#include <cstdint>

#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/attention/cache_store.cuh"
#include "kernels/cuda/divisor.h"
#include "kernels/cuda/matmul/dense_gemm.h"
#include "kernels/cuda/vectors.cuh"
#include "kernels/layer_params.h"

namespace quire::kernels::cuda {

// This many adjacent lanes finish adjacent pairs of one token, and together
// make one partial sum of squares for a deferred norm.
inline constexpr int kPairLanes = 16;

enum class EpilogueKind : uint8_t {
  kStore,      // out = sums
  kActivate,   // out = f(sums)
  kGate,       // out = f(first of a pair) * second
  kRopeStore,  // The outputs are the heads of q, k and v.
  kAddNorm,    // residual += sums; out = residual * norm_weight
};

// What to do with the sums. One thread finishes a pair of outputs, `span`
// apart: a gate and its up projection, or two elements that RoPE rotates
// together.
struct Epilogue {
  __device__ int Column(int pair, int second) const {
    return pair + (span.Quotient(pair) + second) * span.value();
  }
  int pairs() const {
    return DivideUp(outputs, 2 * span.value()) * span.value();
  }

  EpilogueKind kind = EpilogueKind::kStore;
  int32_t outputs = 0;
  Divisor span = Divisor(kPairLanes);
  DeferredNorm in_norm;
  const float* bias = nullptr;
  MatrixView out;

  ActivationKind activation = ActivationKind::kSilu;

  RopeStoreParams rope;
  int32_t q_heads = 0;
  Divisor block_size = Divisor();

  MatrixView residual;
  const float* norm_weight = nullptr;
  DeferredNorm out_norm;
};

// One token's pair of outputs, which may lie past the matrix's edge.
template <typename T>
class OutputPair {
 public:
  // Starts the loads that Finish() needs, so that it need not wait for them.
  __device__ OutputPair(const Epilogue& epilogue, int token, int pair)
      : token_(token), pair_(pair) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int column = Column(epilogue, i);
      if (!Exists(epilogue, i)) continue;
      if (epilogue.bias != nullptr) bias_[i] = epilogue.bias[column];
      if (epilogue.kind == EpilogueKind::kAddNorm) {
        addend_[i] = RowOf<float>(epilogue.residual, token)[column];
        factor_[i] = epilogue.norm_weight[column];
      } else if (epilogue.kind == EpilogueKind::kRopeStore) {
        const MatrixView& rotations = epilogue.rope.rotations;
        if (rotations.data != nullptr) {
          factor_[i] = RowOf<float>(
              rotations,
              token)[epilogue.span.Remainder(pair) + i * epilogue.span.value()];
        }
        if (i == 0) slot_ = epilogue.rope.cache_slots[token];
      }
    }
    if (token < epilogue.out.rows) AddSquares(epilogue.in_norm);
  }

  // Applies the epilogue. Every lane of the warp must call this.
  __device__ void Finish(const Epilogue& epilogue, Floats<2> sums) const {
    const DeferredNorm& norm = epilogue.in_norm;
    float scale = 1;
    if (norm.squares != nullptr) {
      scale = rsqrtf(__fdividef(LaneSum<kPairLanes>(squares_), norm.width) +
                     norm.epsilon);
    }
    for (int i = 0; i < 2; ++i) sums[i] = fmaf(sums[i], scale, bias_[i]);
    switch (epilogue.kind) {
      case EpilogueKind::kRopeStore:
        return RopeStore(epilogue, sums);
      case EpilogueKind::kAddNorm:
        return AddNorm(epilogue, sums);
      case EpilogueKind::kGate:
        return Store(epilogue, 0,
                     Activate(epilogue.activation, sums[0]) * sums[1]);
      case EpilogueKind::kActivate:
        sums = {Activate(epilogue.activation, sums[0]),
                Activate(epilogue.activation, sums[1])};
        [[fallthrough]];
      case EpilogueKind::kStore:
        Store(epilogue, 0, sums[0]);
        Store(epilogue, 1, sums[1]);
    }
  }

 private:
  __device__ int Column(const Epilogue& epilogue, int i) const {
    return epilogue.Column(pair_, i);
  }
  __device__ bool Exists(const Epilogue& epilogue, int i) const {
    return token_ < epilogue.out.rows && Column(epilogue, i) < epilogue.outputs;
  }

  __device__ void AddSquares(const DeferredNorm& norm) {
    constexpr int kAtOnce = 8;
    const float* const row = norm.squares + token_ * norm.parts;
#pragma unroll 1
    for (int first = pair_ % kPairLanes; first < norm.parts;
         first += kAtOnce * kPairLanes) {
      float parts[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int part = first + i * kPairLanes;
        parts[i] = part < norm.parts ? row[part] : 0;
      }
#pragma unroll
      for (const float part : parts) squares_ += part;
    }
  }

  __device__ void Store(const Epilogue& epilogue, int i, float value) const {
    if (!Exists(epilogue, i)) return;
    const MatrixView& out = epilogue.out;
    if (out.dtype == DType::kF32) {
      RowOf<float>(out, token_)[Column(epilogue, i)] = value;
    } else {
      RowOf<T>(out, token_)[Column(epilogue, i)] = value;
    }
  }

  __device__ void AddNorm(const Epilogue& epilogue, Floats<2> sums) const {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (!Exists(epilogue, i)) continue;
      const float x = addend_[i] + sums[i];
      RowOf<float>(epilogue.residual, token_)[Column(epilogue, i)] = x;
      Store(epilogue, i, x * factor_[i]);
      squares = fmaf(x, x, squares);
    }
    squares = LaneSum<kPairLanes>(squares);
    if (pair_ % kPairLanes == 0 && Exists(epilogue, 0)) {
      const DeferredNorm& norm = epilogue.out_norm;
      norm.squares[token_ * norm.parts + pair_ / kPairLanes] = squares;
    }
  }

  __device__ void RopeStore(const Epilogue& epilogue, Floats<2> sums) const {
    if (!Exists(epilogue, 0)) return;
    const RopeStoreParams& rope = epilogue.rope;
    const KvCacheView& cache = rope.cache;
    const int kv_head = epilogue.span.Quotient(pair_) - epilogue.q_heads;
    const bool is_value = kv_head >= cache.shape.kv_heads;
    if (!is_value && rope.rotations.data != nullptr) {
      const auto [cosine, sine] = factor_;
      sums = {sums[0] * cosine - sums[1] * sine,
              sums[1] * cosine + sums[0] * sine};
    }
    if (kv_head < 0) {
      Store(epilogue, 0, sums[0]);
      Store(epilogue, 1, sums[1]);
    } else if (slot_ >= 0) {
      const auto head = HeadTarget<T>::At(
          is_value ? cache.values : cache.keys, cache.shape.dtype,
          cache.Offset(epilogue.block_size.Quotient(slot_),
                       epilogue.block_size.Remainder(slot_),
                       kv_head - (is_value ? cache.shape.kv_heads : 0)),
          is_value ? cache.v_scale : cache.k_scale, rope.saturated);
      const int column = epilogue.span.Remainder(pair_);
      head.Store(Floats<1>{sums[0]}, column);
      head.Store(Floats<1>{sums[1]}, column + epilogue.span.value());
    }
  }

  int token_;
  int pair_;
  int32_t slot_ = -1;
  float squares_ = 0;  // This lane's share of the sum of squares.
  float bias_[2] = {};
  float addend_[2] = {};
  float factor_[2] = {};  // The norm's weights, or a cosine and a sine.
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_DENSE_EPILOGUE_CUH_
