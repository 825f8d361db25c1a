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

// A row-major matrix, with `stride` elements from one row to the next.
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

  // The view must be f32.
  float* Row(int64_t row) const {
    return static_cast<float*>(data) + row * stride;
  }

 private:
  void* At(int64_t offset) const {
    return static_cast<std::byte*>(data) + offset * SizeOf(dtype);
  }
};

// Part of a checkpoint's tensor, as [outputs, inputs], in host memory and
// possibly unaligned. The two strides can describe a slice or a transpose.
struct HostMatrix {
  const void* data = nullptr;
  DType dtype = DType::kF32;
  int32_t rows = 0;
  int32_t cols = 0;
  int64_t row_stride = 0;
  int64_t col_stride = 1;
  // If true, neither this matrix nor any stacked with it is quantised.
  bool keep_width = false;
};

// A weight matrix, [outputs, inputs], in a layout that is private to the back
// end that packed it.
struct PackedMatrix {
  Buffer data;
  int64_t bytes = 0;
  DType dtype = DType::kF32;
  int32_t rows = 0;
  int32_t cols = 0;
  bool quantized = false;  // If so, `dtype` is the original type.
};

// `count` weight matrices, all [outputs, inputs].
struct PackedBatch {
  std::vector<PackedMatrix> pieces;  // The back end decides how many.
  int32_t count = 0;
  int32_t outputs = 0;
  int32_t inputs = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_VIEWS_H_
