#include "worker/model/weights.h"

#include <utility>

#include "common/rounding.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/model/checkpoint/stored_weights.h"
#include "worker/model/checkpoint/weights_hasher.h"
#include "worker/model/checkpoint/widen.h"

namespace quire::worker {
namespace {

using kernels::HostMatrix;
using Sources = std::vector<WeightSource>;

// Estimates the bytes that a back end uses per weight, including scales and
// codes. Only the CPU back end has f32 activations; the others convert weights
// to their activation type.
double BytesPerWeight(kernels::DType stored, kernels::DType activation,
                      bool quantized) {
  if (quantized) return 8.2 / 8;
  if (activation != kernels::DType::kF32) return SizeOf(activation);
  return stored == kernels::DType::kBf16 ? 12.5 / 8 : SizeOf(stored);
}

absl::Status CheckFits(const Sources& sources, kernels::DType activation,
                       bool quantized, int64_t available_bytes) {
  int64_t bytes = 0;
  for (const WeightSource& source : sources) {
    if (source.matrix == nullptr && source.batch == nullptr) continue;
    for (const TensorSlice& slice : source.slices) {
      bytes += static_cast<int64_t>(
          BytesPerWeight(source.dtype, activation, quantized) *
          slice.outputs.count * slice.inputs.count);
    }
  }
  if (bytes <= available_bytes) return absl::OkStatus();
  return ResourceExhausted(
      "this rank's weights need {} of memory, and {} is available",
      FormatBytes(bytes), FormatBytes(available_bytes));
}

HostMatrix ViewOf(const TensorSlice& slice, const Tensor& tensor) {
  const int64_t width = tensor.shape.size() > 1 ? tensor.shape.back() : 1;
  HostMatrix view = {.dtype = *tensor.dtype,
                     .rows = slice.outputs.count,
                     .cols = slice.inputs.count,
                     .row_stride = width,
                     .keep_width = slice.keep_width};
  if (slice.transposed) std::swap(view.row_stride, view.col_stride);
  const int64_t first = slice.outputs.first * view.row_stride +
                        slice.inputs.first * view.col_stride;
  view.data = &tensor.bytes[first * kernels::SizeOf(view.dtype)];
  return view;
}

// Collects the vectors on the host, for one allocation and one upload.
class VectorStore {
 public:
  void Add(std::span<const HostMatrix> parts, const float** destination,
           float offset = 0, float divisor = 1) {
    constexpr size_t kCacheLine = 64 / sizeof(float);
    values_.resize(RoundUp(values_.size(), kCacheLine));
    offsets_.emplace_back(destination, values_.size());
    for (const HostMatrix& part : parts) {
      for (int32_t i = 0; i < part.rows; ++i) {
        const float stored = kernels::LoadElement(part.data, part.dtype, i);
        values_.push_back((stored + offset) / divisor);
      }
    }
  }

  absl::Status Upload(kernels::Backend& backend, Weights& weights) const {
    const int64_t bytes = values_.size() * sizeof(float);
    QUIRE_ASSIGN_OR_RETURN(weights.vectors, backend.Allocate(bytes));
    weights.bytes += bytes;
    for (const auto& [destination, offset] : offsets_) {
      *destination = kernels::DataOf<float>(weights.vectors) + offset;
    }
    backend.Upload(values_.data(), bytes, weights.vectors.get());
    return backend.Wait();
  }

 private:
  std::vector<float> values_;
  std::vector<std::pair<const float**, size_t>> offsets_;
};

}  // namespace

absl::StatusOr<Weights> LoadWeights(
    const ModelConfig& config, const Shard& shard, const Checkpoint& checkpoint,
    int64_t available_bytes, kernels::Backend& backend,
    kernels::DType product_dtype, bool quantized, WeightsHasher* hasher) {
  const TensorMap& tensors = checkpoint.tensors();
  Weights weights;
  // Gemma was trained with the scale rounded to bf16: 34 for sqrt(1152).
  weights.residual_unit =
      kernels::RoundTo(product_dtype, config.embedding_scale);
  QUIRE_ASSIGN_OR_RETURN(const Sources sources,
                         FindStoredWeights(config, shard, tensors, weights));
  QUIRE_RETURN_IF_ERROR(CheckFits(sources, backend.activation_dtype(),
                                  quantized, available_bytes));

  VectorStore vectors;
  for (const WeightSource& source : sources) {
    std::vector<HostMatrix> parts;
    parts.reserve(source.slices.size());
    std::vector<std::string> names;
    names.reserve(source.slices.size());
    for (const TensorSlice& slice : source.slices) {
      parts.push_back(ViewOf(slice, tensors.at(slice.name)));
      names.push_back(slice.name);
    }
    // Hash before packing: hashing reads sequentially, which is the fastest way
    // to bring the tensors into the cache.
    if (hasher != nullptr) hasher->Add(names);
    const auto widened = WidenIfMixed(parts);
    if (source.vector != nullptr) {
      vectors.Add(parts, source.vector, source.offset, source.divisor);
    }
    if (source.matrix != nullptr) {
      QUIRE_ASSIGN_OR_RETURN(*source.matrix, backend.Pack(parts));
      weights.bytes += source.matrix->bytes;
    }
    if (source.batch != nullptr) {
      QUIRE_ASSIGN_OR_RETURN(*source.batch,
                             backend.PackBatch(parts, source.batch_count));
      for (const auto& piece : source.batch->pieces) {
        weights.bytes += piece.bytes;
      }
    }
    for (const std::string& name : names) {
      checkpoint.DropPages(tensors.at(name));
    }
  }
  QUIRE_RETURN_IF_ERROR(vectors.Upload(backend, weights));
  return weights;
}

}  // namespace quire::worker
