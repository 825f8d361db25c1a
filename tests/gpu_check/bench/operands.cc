#include "tests/gpu_check/bench/operands.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <utility>

#include "kernels/cuda/errors.h"

namespace quire::gpu_check {

absl::Status DriverCopy(const std::byte* from, int64_t bytes, std::byte* to) {
  return QUIRE_CUDA_CALL(cudaMemcpy, to, from, bytes, cudaMemcpyDeviceToDevice);
}

absl::Status WaitForDevice() { return QUIRE_CUDA_CALL(cudaDeviceSynchronize); }

absl::StatusOr<std::byte*> Operands::Allocate(int64_t bytes) {
  QUIRE_ASSIGN_OR_RETURN(kernels::Buffer buffer, backend_.Allocate(bytes));
  return buffers_.emplace_back(std::move(buffer)).get();
}

absl::StatusOr<kernels::MatrixView> Operands::Matrix(int rows, int cols,
                                                     kernels::DType dtype) {
  QUIRE_ASSIGN_OR_RETURN(std::byte* const data,
                         Allocate(int64_t{rows} * cols * SizeOf(dtype)));
  return kernels::MatrixView{data, dtype, rows, cols, cols};
}

absl::StatusOr<std::byte*> Operands::Random(int64_t bytes,
                                            kernels::DType dtype) {
  QUIRE_ASSIGN_OR_RETURN(std::byte* const data, Allocate(bytes));
  const int64_t period = std::min<int64_t>(bytes, 1 << 21);
  const std::vector<std::byte> block = RandomOnHost(period, dtype);
  backend_.Upload(block.data(), period, data);
  QUIRE_RETURN_IF_ERROR(backend_.Wait());
  for (int64_t done = period; done < bytes; done *= 2) {
    QUIRE_RETURN_IF_ERROR(
        DriverCopy(data, std::min(done, bytes - done), data + done));
  }
  QUIRE_RETURN_IF_ERROR(WaitForDevice());
  return data;
}

absl::StatusOr<kernels::MatrixView> Operands::RandomMatrix(
    int rows, int cols, kernels::DType dtype) {
  QUIRE_ASSIGN_OR_RETURN(std::byte* const data,
                         Random(int64_t{rows} * cols * SizeOf(dtype), dtype));
  return kernels::MatrixView{data, dtype, rows, cols, cols};
}

kernels::HostMatrix Operands::RandomWeights(int rows, int cols) {
  // Each row starts one element after the last, so that few need drawing.
  weights_ = RandomOnHost((int64_t{rows} + cols) * SizeOf(kDType), kDType);
  return {weights_.data(), kDType, rows, cols, 1};
}

std::vector<std::byte> Operands::RandomOnHost(int64_t bytes,
                                              kernels::DType dtype) {
  std::vector<std::byte> block(bytes);
  std::normal_distribution<float> normal;
  for (int64_t i = 0; i < bytes / SizeOf(dtype); ++i) {
    StoreElement(normal(engine_), block.data(), dtype, i);
  }
  return block;
}

}  // namespace quire::gpu_check
