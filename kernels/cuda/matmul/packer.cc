#include "kernels/cuda/matmul/packer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/status.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/operations.h"
#include "kernels/cuda/polling.h"
#include "kernels/host_backend.h"

namespace quire::kernels::cuda {
namespace {

constexpr int64_t kStageBytes = 8 << 20;

// Copies in blocks of rows, so that a transposed source is read by whole lines.
template <int kSize>
void GatherElements(const HostMatrix& matrix, int64_t stride, std::byte* to) {
  constexpr int kRowBlock = 32;
  const auto* from = static_cast<const std::byte*>(matrix.data);
  for (int first = 0; first < matrix.rows; first += kRowBlock) {
    const int end = std::min(first + kRowBlock, matrix.rows);
    for (int col = 0; col < matrix.cols; ++col) {
      for (int row = first; row < end; ++row) {
        const int64_t index = row * matrix.row_stride + col * matrix.col_stride;
        std::memcpy(to + (row * stride + col) * kSize, from + index * kSize,
                    kSize);
      }
    }
  }
}

// Copies `matrix` into the packed layout, keeping its type, and zeroes padding.
void LayOut(const HostMatrix& matrix, std::byte* to) {
  const int64_t size = SizeOf(matrix.dtype);
  const int64_t stride = PackedStride(matrix.cols);
  const auto* from = static_cast<const std::byte*>(matrix.data);
  for (int row = 0; row < matrix.rows; ++row) {
    std::byte* const start = to + row * stride * size;
    if (matrix.col_stride == 1) {
      std::memcpy(start, from + row * matrix.row_stride * size,
                  matrix.cols * size);
    }
    std::fill(start + matrix.cols * size, start + stride * size, std::byte{0});
  }
  if (matrix.col_stride == 1) return;
  (size == 2 ? GatherElements<2> : GatherElements<4>)(matrix, stride, to);
}

HostMatrix RowsOf(HostMatrix matrix, int first, int max_rows) {
  matrix.data = static_cast<const std::byte*>(matrix.data) +
                first * matrix.row_stride * SizeOf(matrix.dtype);
  matrix.rows = std::min(matrix.rows - first, max_rows);
  return matrix;
}

}  // namespace

absl::StatusOr<Packer> Packer::Create(DType dtype, Stream& stream) {
  Packer packer(dtype, stream);
  for (Stage& stage : packer.stages_) {
    QUIRE_ASSIGN_OR_RETURN(stage.pinned, AllocatePinned(kStageBytes));
    QUIRE_ASSIGN_OR_RETURN(stage.emptied, stream.NewEvent());
  }
  QUIRE_ASSIGN_OR_RETURN(packer.unconverted_, AllocateOnDevice(kStageBytes));
  QUIRE_ASSIGN_OR_RETURN(packer.overflows_, AllocateOnDevice(sizeof(int32_t)));
  return packer;
}

absl::StatusOr<PackedMatrix> Packer::Pack(std::span<const HostMatrix> parts) {
  QUIRE_ASSIGN_OR_RETURN(PackedMatrix packed, StackedShape(parts));
  const DType stored = std::exchange(packed.dtype, dtype_);
  const int64_t stride = PackedStride(packed.cols);
  if (stride == 0 || stride * SizeOf(stored) > kStageBytes) {
    return InvalidArgument("CUDA cannot take a weight matrix of {} columns",
                           packed.cols);
  }
  packed.bytes = packed.rows * stride * SizeOf(dtype_);
  QUIRE_ASSIGN_OR_RETURN(packed.data, AllocateOnDevice(packed.bytes));

  int32_t overflows = 0;
  stream_->Clear(overflows_.get(), sizeof(overflows));
  stream_->NoteError(SendAll(parts, packed.data.get()));
  stream_->Copy(overflows_.get(), sizeof(overflows), &overflows,
                cudaMemcpyDeviceToHost);
  QUIRE_RETURN_IF_ERROR(stream_->Wait());
  if (overflows > 0) {
    return InvalidArgument(
        "a matrix of {} has weights that overflow {} ({} of them); choose "
        "another --dtype",
        NameOf(stored), NameOf(dtype_), overflows);
  }
  return packed;
}

absl::Status Packer::SendAll(std::span<const HostMatrix> parts, std::byte* to) {
  for (const HostMatrix& part : parts) {
    const int64_t stride = PackedStride(part.cols);
    const int max_rows = kStageBytes / (stride * SizeOf(part.dtype));
    for (int first = 0; first < part.rows; first += max_rows) {
      const HostMatrix rows = RowsOf(part, first, max_rows);
      QUIRE_RETURN_IF_ERROR(Send(rows, to));
      to += rows.rows * stride * SizeOf(dtype_);
    }
  }
  return absl::OkStatus();
}

absl::Status Packer::Send(const HostMatrix& rows, std::byte* to) {
  std::swap(stages_[0], stages_[1]);
  Stage& stage = stages_[0];
  QUIRE_RETURN_IF_ERROR(PollUntil([&] { return stage.emptied->Query(); }));
  LayOut(rows, stage.pinned.get());

  const int32_t count = rows.rows * PackedStride(rows.cols);
  const bool converts = rows.dtype != dtype_;
  stream_->Copy(stage.pinned.get(), int64_t{count} * SizeOf(rows.dtype),
                converts ? unconverted_.get() : to, cudaMemcpyHostToDevice);
  stage.emptied->Record();
  if (converts) {
    Convert({.from = unconverted_.get(),
             .from_dtype = rows.dtype,
             .to = to,
             .to_dtype = dtype_,
             .count = count,
             .overflows = DataOf<int32_t>(overflows_)},
            stream_->launcher());
  }
  return absl::OkStatus();
}

}  // namespace quire::kernels::cuda
