// Owners and views of memory. Unless a name says "host", a pointer is into a
// back end's memory, which the host may not be able to read.

#ifndef QUIRE_KERNELS_VIEWS_H_
#define QUIRE_KERNELS_VIEWS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "kernels/dtype.h"

namespace quire::kernels {

// Owns back-end memory.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

template <typename T>
T* DataOf(const Buffer& buffer) {
  return reinterpret_cast<T*>(buffer.get());
}

// Row-major, with `stride` elements from one row to the next.
struct MatrixView {
  void* data = nullptr;
  DType dtype = DType::kF32;
  int32_t rows = 0;
  int32_t cols = 0;
  int64_t stride = 0;

  bool empty() const { return data == nullptr; }

  MatrixView Rows(int32_t first, int32_t count) const {
    return {At(first * stride), dtype, count, cols, stride};
  }
  MatrixView Cols(int32_t first, int32_t count) const {
    return {At(first), dtype, rows, count, stride};
  }

  // For a view of f32.
  float* Row(int64_t row) const {
    return static_cast<float*>(data) + row * stride;
  }

 private:
  void* At(int64_t offset) const {
    return static_cast<std::byte*>(data) + offset * SizeOf(dtype);
  }
};

// Part of a checkpoint's tensor, as [outputs, inputs], in host memory and
// perhaps unaligned. Two strides let it be a slice or a transpose.
struct HostMatrix {
  const void* data = nullptr;
  DType dtype = DType::kF32;
  int32_t rows = 0;
  int32_t cols = 0;
  int64_t row_stride = 0;
  int64_t col_stride = 1;
  // Spares it from quantisation, and so all that it is stacked with.
  bool keep_width = false;
};

// A weight matrix, [outputs, inputs], in the order that its back end likes.
// Only the back end that packed it can read it.
struct PackedMatrix {
  Buffer data;
  int64_t bytes = 0;
  DType dtype = DType::kF32;
  int32_t rows = 0;
  int32_t cols = 0;
  bool quantized = false;  // If so, `dtype` is what it was quantised from.
};

// `count` weight matrices, all [outputs, inputs].
struct PackedBatch {
  std::vector<PackedMatrix> pieces;  // Divided as its back end likes.
  int32_t count = 0;
  int32_t outputs = 0;
  int32_t inputs = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_VIEWS_H_
