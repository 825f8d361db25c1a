#ifndef QUIRE_TESTS_GPU_CHECK_BENCH_OPERANDS_H_
#define QUIRE_TESTS_GPU_CHECK_BENCH_OPERANDS_H_

#include <random>
#include <vector>

#include "common/status.h"
#include "kernels/backend.h"

namespace quire::gpu_check {

inline constexpr kernels::DType kDType = kernels::DType::kBf16;

// The driver's own copy within the device, on the default stream, and the wait
// for it.
absl::Status DriverCopy(const std::byte* from, int64_t bytes, std::byte* to);
absl::Status WaitForDevice();

// Device memory that lasts as long as this does.
class Operands {
 public:
  explicit Operands(kernels::Backend& backend) : backend_(backend) {}

  absl::StatusOr<std::byte*> Allocate(int64_t bytes);
  absl::StatusOr<kernels::MatrixView> Matrix(int rows, int cols,
                                             kernels::DType dtype = kDType);

  template <typename T>
  absl::StatusOr<const T*> Put(const std::vector<T>& host) {
    const int64_t bytes = host.size() * sizeof(T);
    QUIRE_ASSIGN_OR_RETURN(std::byte* const data, Allocate(bytes));
    backend_.Upload(host.data(), bytes, data);
    QUIRE_RETURN_IF_ERROR(backend_.Wait());
    return reinterpret_cast<const T*>(data);
  }

  // Repeats a block of normal values. Zeros would draw less power, and so run
  // at higher clocks than a model does.
  absl::StatusOr<std::byte*> Random(int64_t bytes,
                                    kernels::DType dtype = kDType);
  absl::StatusOr<kernels::MatrixView> RandomMatrix(
      int rows, int cols, kernels::DType dtype = kDType);

  // Normal values on the host, to pack as weights. They last until the next
  // call.
  kernels::HostMatrix RandomWeights(int rows, int cols);

 private:
  std::vector<std::byte> RandomOnHost(int64_t bytes, kernels::DType dtype);

  kernels::Backend& backend_;
  std::minstd_rand engine_;
  std::vector<kernels::Buffer> buffers_;
  std::vector<std::byte> weights_;
};

}  // namespace quire::gpu_check

#endif  // QUIRE_TESTS_GPU_CHECK_BENCH_OPERANDS_H_
