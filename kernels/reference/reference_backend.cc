#include "kernels/reference/reference_backend.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "common/status.h"
#include "kernels/host_backend.h"
#include "kernels/reference/operations.h"

namespace quire::kernels {
namespace {

// Packed matrices are row-major.
float Weight(const PackedMatrix& matrix, int64_t row, int col) {
  return LoadElement(matrix.data.get(), matrix.dtype, row * matrix.cols + col);
}

double Activate(ActivationKind kind, double x) {
  const double positive = x < 0 ? 0 : x;
  switch (kind) {
    case ActivationKind::kSilu:
      break;
    case ActivationKind::kGelu:
      return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case ActivationKind::kGeluTanh: {
      const double inner =
          std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
      return 0.5 * x * (1 + std::tanh(inner));
    }
    case ActivationKind::kQuickGelu:
      return x / (1 + std::exp(-1.702 * x));
    case ActivationKind::kRelu:
      return positive;
    case ActivationKind::kReluSquared:
      return positive * positive;
  }
  return x / (1 + std::exp(-x));
}

class ReferenceBackend final : public HostBackend {
 public:
  explicit ReferenceBackend(DType product_dtype)
      : product_dtype_(product_dtype) {}

  std::string Describe() const override { return "reference"; }

  absl::Status Reserve(const OperandLimits&) override {
    return absl::OkStatus();
  }

  absl::StatusOr<PackedMatrix> Pack(
      std::span<const HostMatrix> parts) override {
    QUIRE_ASSIGN_OR_RETURN(PackedMatrix packed, StackedShape(parts));
    packed.bytes = int64_t{packed.rows} * packed.cols * SizeOf(packed.dtype);
    QUIRE_ASSIGN_OR_RETURN(packed.data, Allocate(packed.bytes));
    int64_t next = 0;
    for (const HostMatrix& part : parts) {
      for (int row = 0; row < part.rows; ++row) {
        for (int col = 0; col < part.cols; ++col) {
          const int64_t index = row * part.row_stride + col * part.col_stride;
          StoreElement(LoadElement(part.data, part.dtype, index),
                       packed.data.get(), packed.dtype, next++);
        }
      }
    }
    return packed;
  }

  KvCacheView ViewKvCache(const KvShape& shape, void* base,
                          int64_t block_stride_bytes) const override {
    const int64_t block_stride = block_stride_bytes / SizeOf(shape.dtype);
    if (shape.latent()) {
      return {.keys = base,
              .values = base,
              .shape = shape,
              .block_stride = block_stride,
              .token_stride = shape.head_dim,
              .rotary_keys = static_cast<std::byte*>(base) +
                             shape.latent_dim * SizeOf(shape.dtype),
              .rotary_block_stride = block_stride,
              .rotary_token_stride = shape.head_dim};
    }
    return {.keys = base,
            .values = static_cast<std::byte*>(base) + shape.BlockBytes() / 2,
            .shape = shape,
            .block_stride = block_stride,
            .token_stride = int64_t{shape.kv_heads} * shape.head_dim,
            .head_stride = shape.head_dim};
  }

  void Embed(const EmbedParams& params) override {
    for (int row = 0; row < params.out.rows; ++row) {
      const int id = params.ids[row] - params.first_id;
      const bool held = id >= 0 && id < params.table->rows;
      for (int col = 0; col < params.out.cols; ++col) {
        params.out.Row(row)[col] = held ? Weight(*params.table, id, col) : 0;
      }
    }
  }

  void AddNorm(const AddNormParams& params) override {
    const int width = params.residual.cols;
    for (int row = 0; row < params.residual.rows; ++row) {
      float* x = params.residual.Row(row);
      double mean = 0;
      for (int i = 0; i < width; ++i) {
        if (!params.delta.empty()) x[i] += params.delta.Row(row)[i];
        if (params.kind == NormKind::kLayer) mean += double{x[i]} / width;
      }
      double variance = 0;
      for (int i = 0; i < width; ++i) {
        variance += (x[i] - mean) * (x[i] - mean) / width;
      }
      for (int i = 0; i < width; ++i) {
        const double unit =
            (x[i] - mean) / std::sqrt(variance + params.epsilon);
        params.out.Row(row)[i] =
            unit * params.weight[i] + (params.bias ? params.bias[i] : 0);
      }
    }
  }

  void Matmul(const MatmulParams& params) override {
    std::vector<double> in(params.in.cols);
    for (int row = 0; row < params.in.rows; ++row) {
      for (int k = 0; k < params.in.cols; ++k) {
        in[k] = RoundTo(product_dtype_, params.in.Row(row)[k]);
      }
      for (int col = 0; col < params.weights->rows; ++col) {
        double sum = params.bias ? params.bias[col] : 0;
        for (int k = 0; k < params.in.cols; ++k) {
          sum += in[k] * Weight(*params.weights, col, k);
        }
        params.out.Row(row)[col] = sum;
      }
    }
  }

  void RopeStore(const RopeStoreParams& params) override {
    ReferenceRopeStore(params);
  }

  void LatentStore(const LatentStoreParams& params) override {
    ReferenceLatentStore(params);
  }

  void Attention(const AttentionParams& params) override {
    ReferenceAttention(params);
  }

  void AppendKv(const AppendKvParams& params) override {
    ReferenceAppendKv(params);
  }

  void Activation(const ActivationParams& params) override {
    for (int row = 0; row < params.in.rows; ++row) {
      for (int i = 0; i < params.in.cols; ++i) {
        double value = Activate(params.kind, params.in.Row(row)[i]);
        if (!params.multiplier.empty()) value *= params.multiplier.Row(row)[i];
        params.out.Row(row)[i] = value;
      }
    }
  }

  void Route(const RouteParams& params) override { ReferenceRoute(params); }

  void Experts(const ExpertsParams& params) override {
    ReferenceExperts(params, *this);
  }

  void SoftCap(const SoftCapParams& params) override {
    for (int row = 0; row < params.logits.rows; ++row) {
      float* x = params.logits.Row(row);
      for (int i = 0; i < params.logits.cols; ++i) {
        x[i] = params.cap * std::tanh(double{x[i]} / params.cap);
      }
    }
  }

  void Sample(const SampleParams& params) override { ReferenceSample(params); }

 private:
  DType product_dtype_;
};

}  // namespace

std::unique_ptr<Backend> MakeReferenceBackend(DType product_dtype) {
  return std::make_unique<ReferenceBackend>(product_dtype);
}

}  // namespace quire::kernels
