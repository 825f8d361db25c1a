#ifndef QUIRE_KERNELS_REFERENCE_PROBE_H_
#define QUIRE_KERNELS_REFERENCE_PROBE_H_

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace quire::kernels {

// Puts generated operands on a back end, and collects results from it. The same
// sequence of calls generates the same operands on any back end.
class Probe {
 public:
  // The operands together must fit in `memory`, which is `backend`'s. Both must
  // outlive the probe.
  Probe(Backend& backend, std::span<std::byte> memory)
      : backend_(&backend), unused_(memory) {}

  Backend* operator->() const { return backend_; }

  // Returns uninitialised memory on the back end.
  void* Allocate(int64_t bytes);

  template <typename T>
  T* Put(const std::vector<T>& host) {
    void* const data = Allocate(host.size() * sizeof(T));
    backend_->Upload(host.data(), host.size() * sizeof(T), data);
    Wait();
    return static_cast<T*>(data);
  }

  template <typename T>
  std::vector<T> Get(const T* from, int64_t count) {
    std::vector<T> host(count);
    backend_->Download(from, count * sizeof(T), host.data());
    Wait();
    return host;
  }

  // Returns values in [-scale, scale]. If `scale` is a power of two, they are
  // exact in f32, f16 and bf16.
  std::vector<float> Values(int64_t count, float scale = 1);
  MatrixView Matrix(int rows, int cols, DType dtype, float scale = 1);
  MatrixView Activations(int rows, int cols, float scale = 1) {
    return Matrix(rows, cols, backend_->activation_dtype(), scale);
  }

  void Keep(float value) { results_.push_back(value); }
  void Keep(const MatrixView& view);

  // Returns all the values given to Keep(), or the back end's first error.
  absl::StatusOr<std::vector<float>> Results();

 private:
  void Wait() { status_.Update(backend_->Wait()); }

  Backend* backend_;
  std::span<std::byte> unused_;
  std::minstd_rand engine_;
  std::vector<float> results_;
  absl::Status status_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_REFERENCE_PROBE_H_
