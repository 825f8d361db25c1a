// The fixture of the one suite that every back end must pass. Tests reach
// back-end memory through transfers only, as they must on a device.

#ifndef QUIRE_TESTS_SUPPORT_BACKEND_TEST_H_
#define QUIRE_TESTS_SUPPORT_BACKEND_TEST_H_

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <memory>
#include <optional>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "common/status.h"
#include "gtest/gtest.h"
#include "kernels/backend.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda_module.h"
#include "kernels/reference/reference_backend.h"

namespace quire::kernels {

struct BackendKind {
  bool HasProductType(DType dtype) const {
    return std::count(product_dtypes.begin(), product_dtypes.end(), dtype) > 0;
  }
  bool HasKvType(DType dtype) const {
    return std::count(kv_dtypes.begin(), kv_dtypes.end(), dtype) > 0;
  }
  bool HasHeadDim(int head_dim) const { return head_dim % head_multiple == 0; }

  // Also the name of its tests.
  friend std::ostream& operator<<(std::ostream& out, const BackendKind& kind) {
    return out << kind.name;
  }

  std::string name;
  std::function<std::unique_ptr<Backend>(DType product_dtype, int threads)>
      make;
  // The first of each is the default.
  std::vector<DType> product_dtypes = {DType::kF32, DType::kF16, DType::kBf16};
  std::vector<DType> kv_dtypes = product_dtypes;
  // Divides every head size, and the strides of attention's operands.
  int head_multiple = 1;
  // Whether Pack rounds weights to the product type.
  bool converts_weights = false;
  // Whether a row of a matrix product has the same bits in any batch.
  bool batch_invariant_matmul = true;
  // Whether the kernels may be emulated, which is too slow for large inputs.
  bool is_cuda = false;
};

inline BackendKind ReferenceKind() {
  return {"reference",
          [](DType dtype, int) { return MakeReferenceBackend(dtype); }};
}

// Where the device cannot be had, the program ends and says why.
inline BackendKind CudaKind(DType dtype, int device = 0) {
  const auto make = [device](DType product_dtype, int) {
    const auto cuda = LoadCudaModule();
    auto backend = cuda.ok() ? (*cuda)->MakeBackend({device, product_dtype})
                             : cuda.status();
    if (!backend.ok()) {
      std::cerr << "no CUDA back end: " << backend.status() << "\n";
      std::exit(EXIT_FAILURE);
    }
    return *std::move(backend);
  };
  return {.name = fmt::format("cuda_{}", NameOf(dtype)),
          .make = make,
          .product_dtypes = {dtype},
          .kv_dtypes = {dtype},
          .head_multiple = 8,
          .converts_weights = true,
          .batch_invariant_matmul = false,
          .is_cuda = true};
}

// By QUIRE_TEST_DEVICE. For "cpu", the default, the CPU back end once for each
// SIMD target that this processor has; for "cuda", once for each number type.
inline std::vector<BackendKind> BackendsUnderTest() {
  const char* const choice = std::getenv("QUIRE_TEST_DEVICE");
  const std::string device = choice ? choice : "cpu";
  QUIRE_CHECK(device == "cpu" || device == "cuda");
  if (device == "cuda") return {CudaKind(DType::kBf16), CudaKind(DType::kF16)};

  std::vector<BackendKind> kinds;
  for (const SimdTarget target : SupportedSimdTargets()) {
    kinds.push_back(
        {std::string(NameOf(target)), [target](DType dtype, int threads) {
           return MakeCpuBackend({target, threads, dtype});
         }});
  }
  return kinds;
}

// A back end that is ready for use, and the memory that a test puts on it.
class TestDevice {
 public:
  explicit TestDevice(const BackendKind& kind,
                      std::optional<DType> product_dtype = std::nullopt,
                      int threads = 2, int vocab_size = 1)
      : backend_(kind.make(product_dtype.value_or(kind.product_dtypes.front()),
                           threads)) {
    const OperandLimits limits{.tokens = 1024,
                               .matmul_inputs = 4096,
                               .vocab_size = vocab_size,
                               .sample_rows = 1024,
                               .biased_outputs = 1024};
    QUIRE_CHECK(backend_->Reserve(limits).ok());
  }

  Backend& operator*() const { return *backend_; }
  Backend* operator->() const { return backend_.get(); }

  void* Allocate(int64_t bytes) {
    buffers_.push_back(backend_->Allocate(bytes).value());
    return buffers_.back().get();
  }

  template <typename T>
  void Write(const std::vector<T>& host, void* to) {
    backend_->Upload(host.data(), host.size() * sizeof(T), to);
    QUIRE_CHECK(backend_->Wait().ok());
  }

  template <typename T>
  T* Put(const std::vector<T>& host) {
    void* data = Allocate(host.size() * sizeof(T));
    Write(host, data);
    return static_cast<T*>(data);
  }

  template <typename T>
  std::vector<T> Get(const T* from, int64_t count) {
    std::vector<T> host(count);
    backend_->Download(from, count * sizeof(T), host.data());
    QUIRE_CHECK(backend_->Wait().ok());
    return host;
  }

  MatrixView PutMatrix(const std::vector<float>& values, int cols,
                       DType dtype = DType::kF32) {
    return {Put(Encode(values, dtype)), dtype,
            static_cast<int32_t>(values.size() / cols), cols, cols};
  }

  MatrixView PutActivations(const std::vector<float>& values, int cols) {
    return PutMatrix(values, cols, backend_->activation_dtype());
  }

  std::vector<float> GetMatrix(const MatrixView& view) {
    std::vector<float> values;
    for (int row = 0; row < view.rows; ++row) {
      const std::vector<char> bytes =
          Get(static_cast<const char*>(view.Rows(row, 1).data),
              view.cols * SizeOf(view.dtype));
      for (int col = 0; col < view.cols; ++col) {
        values.push_back(LoadElement(bytes.data(), view.dtype, col));
      }
    }
    return values;
  }

  static std::vector<char> Encode(const std::vector<float>& values,
                                  DType dtype) {
    std::vector<char> bytes(values.size() * SizeOf(dtype));
    for (size_t i = 0; i < values.size(); ++i) {
      StoreElement(values[i], bytes.data(), dtype, i);
    }
    return bytes;
  }

 private:
  std::unique_ptr<Backend> backend_;
  std::vector<Buffer> buffers_;
};

using BackendTest = testing::TestWithParam<BackendKind>;

// Uniform in [-scale, scale).
inline std::vector<float> RandomValues(int64_t count, uint32_t seed,
                                       float scale = 1) {
  std::minstd_rand engine(seed * 7919 + 1);
  std::vector<float> values(count);
  for (float& value : values) {
    value = scale * (static_cast<float>(engine() >> 7) * 0x1p-23F - 1);
  }
  return values;
}

// Within `tolerance`, relative for values above 1. NaN is near nothing.
inline testing::AssertionResult AllNear(const std::vector<float>& actual,
                                        const std::vector<float>& expected,
                                        float tolerance) {
  if (actual.size() != expected.size() || actual.empty()) {
    return testing::AssertionFailure()
           << actual.size() << " values for " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const float bound = tolerance * std::max(1.0F, std::abs(expected[i]));
    if (!(std::abs(actual[i] - expected[i]) <= bound)) {
      return testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not "
             << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace quire::kernels

#define QUIRE_TEST_EVERY_BACKEND(Suite)                         \
  INSTANTIATE_TEST_SUITE_P(                                     \
      Backends, Suite,                                          \
      testing::ValuesIn(::quire::kernels::BackendsUnderTest()), \
      testing::PrintToStringParamName())

#endif  // QUIRE_TESTS_SUPPORT_BACKEND_TEST_H_
