#ifndef QUIRE_KERNELS_CUDA_HANDLE_H_
#define QUIRE_KERNELS_CUDA_HANDLE_H_

#include <memory>
#include <type_traits>

namespace quire::kernels::cuda {

template <auto kDestroy>
struct Deleter {
  template <typename Raw>
  void operator()(Raw raw) const {
    kDestroy(raw);
  }
};

// Owns one of NVIDIA's objects, such as Handle<cudaEvent_t, cudaEventDestroy>.
template <typename Raw, auto kDestroy>
using Handle = std::unique_ptr<std::remove_pointer_t<Raw>, Deleter<kDestroy>>;

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_HANDLE_H_
