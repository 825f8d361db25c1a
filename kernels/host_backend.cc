#include "kernels/host_backend.h"

#include <algorithm>
#include <cmath>

#include "common/process/host_limits.h"
#include "common/status.h"
#include "kernels/host_memory.h"
#include "kernels/step_rules.h"

namespace quire::kernels {
namespace {

class CompletedEvent final : public Event {
 public:
  void Record() override {}
  absl::StatusOr<bool> Query() override { return true; }
};

struct MergeWeights {
  double a = 0;
  double b = 0;
  double lse = -INFINITY;
};

MergeWeights WeighStates(double a_lse, double b_lse) {
  if (a_lse == -INFINITY && b_lse == -INFINITY) return {};
  const double largest = std::max(a_lse, b_lse);
  const double a = std::exp(a_lse - largest);
  const double b = std::exp(b_lse - largest);
  return {a / (a + b), b / (a + b), largest + std::log(a + b)};
}

// A state that covers no keys may hold NaN, which 0 * value would keep.
double Weighted(double weight, float value) {
  return weight == 0 ? 0 : weight * value;
}

}  // namespace

absl::StatusOr<Buffer> HostBackend::Allocate(int64_t bytes) {
  return AllocateHost(bytes);
}

absl::StatusOr<Buffer> HostBackend::AllocateSparse(int64_t bytes) {
  return AllocateHost(bytes, Pages::kSmall);
}

absl::StatusOr<Buffer> HostBackend::AllocateStaging(int64_t bytes) {
  return AllocateHost(bytes);
}

absl::StatusOr<int64_t> HostBackend::FreeBytes() {
  return AvailableMemoryBytes();
}

absl::StatusOr<PackedBatch> HostBackend::PackBatch(
    std::span<const HostMatrix> parts, int32_t count) {
  PackedBatch packed = ShapeOfBatch(parts, count);
  const size_t run = parts.size() / count;
  for (size_t first = 0; first < parts.size(); first += run) {
    QUIRE_ASSIGN_OR_RETURN(packed.pieces.emplace_back(),
                           Pack(parts.subspan(first, run)));
  }
  return packed;
}

absl::StatusOr<std::unique_ptr<Event>> HostBackend::NewEvent() {
  return std::make_unique<CompletedEvent>();
}

absl::StatusOr<std::unique_ptr<Graph>> HostBackend::Capture(
    const std::function<absl::Status()>& /*calls*/) {
  return absl::UnimplementedError("a host back end makes no graphs");
}

void HostBackend::Upload(const void* host, int64_t bytes, void* to) {
  std::copy_n(static_cast<const char*>(host), bytes, static_cast<char*>(to));
}

void HostBackend::Download(const void* from, int64_t bytes, void* host) {
  std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(host));
}

void HostBackend::Scatter(const ScatterParams& params) {
  for (int i = 0; i < params.count; ++i)
    params.to[params.indices[i]] = params.values[i];
}

void HostBackend::PrepareBatch(const PrepareBatchParams& params) {
  for (int i = 0; i < params.num_tokens; ++i) PrepareIndex(params, i);
}

void HostBackend::AdvanceSlots(const AdvanceSlotsParams& params) {
  for (int s = 0; s < params.num_seqs; ++s) AdvanceIndex(params, s);
}

void HostBackend::HeadMatmul(const HeadMatmulParams& params) {
  const auto& [pieces, heads, outputs, inputs] = *params.weights;
  for (int head = 0; head < heads; ++head) {
    Matmul({.in = params.in.Cols(params.in.cols / heads * head, inputs),
            .weights = &pieces[head],
            .out = params.out.Cols(params.out.cols / heads * head, outputs)});
  }
}

void HostBackend::Rotations(const RotationsParams& params) {
  const int half = params.out.cols / 2;
  for (int row = 0; row < params.out.rows; ++row) {
    float* out = params.out.Row(row);
    const int64_t set = params.sets ? params.sets[row] : 0;
    const float* frequencies = params.frequencies + set * half;
    for (int i = 0; i < half; ++i) {
      // Rounded to fp32 like the angles that models are trained with.
      const float angle =
          static_cast<float>(params.positions[row]) * frequencies[i];
      out[i] = params.scale * std::cos(angle);
      out[half + i] = params.scale * std::sin(angle);
    }
  }
}

void HostBackend::MergeStates(const MergeStatesParams& params) {
  const auto& [heads, a, b, merged] = params;
  const int dim = a.out.cols / heads;
  for (int row = 0; row < a.out.rows; ++row) {
    for (int head = 0; head < heads; ++head) {
      const MergeWeights weights =
          a.lse.empty()
              ? MergeWeights{.a = 1, .b = 1}
              : WeighStates(a.lse.Row(row)[head], b.lse.Row(row)[head]);
      for (int col = head * dim; col < (head + 1) * dim; ++col) {
        merged.out.Row(row)[col] = Weighted(weights.a, a.out.Row(row)[col]) +
                                   Weighted(weights.b, b.out.Row(row)[col]);
      }
      if (!merged.lse.empty()) merged.lse.Row(row)[head] = weights.lse;
    }
  }
}

void HostBackend::GatherRows(const GatherRowsParams& params) {
  for (int row = 0; row < params.out.rows; ++row) {
    std::copy_n(params.in.Row(params.rows[row]), params.out.cols,
                params.out.Row(row));
  }
}

absl::StatusOr<PackedMatrix> StackedShape(std::span<const HostMatrix> parts) {
  QUIRE_CHECK(!parts.empty());
  PackedMatrix stacked{.dtype = parts[0].dtype, .cols = parts[0].cols};
  for (const HostMatrix& part : parts) {
    QUIRE_CHECK(part.cols == stacked.cols);
    if (part.dtype != stacked.dtype) {
      return InvalidArgument("weights of one product mix {} and {}",
                             NameOf(stacked.dtype), NameOf(part.dtype));
    }
    stacked.rows += part.rows;
  }
  return stacked;
}

PackedBatch ShapeOfBatch(std::span<const HostMatrix> parts, int32_t count) {
  QUIRE_CHECK(count > 0 && !parts.empty() && parts.size() % count == 0);
  PackedBatch shape = {.count = count, .inputs = parts[0].cols};
  for (const HostMatrix& part : parts.first(parts.size() / count)) {
    shape.outputs += part.rows;
  }
  return shape;
}

}  // namespace quire::kernels
