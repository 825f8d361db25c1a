#ifndef QUIRE_TESTS_KERNELS_CUDA_USES_WGMMA_H_
#define QUIRE_TESTS_KERNELS_CUDA_USES_WGMMA_H_

#include <cstdlib>
#include <string_view>

namespace quire::kernels {

// On the emulated H100. CTest runs the tests that ask both ways.
inline bool UsesWgmma() {
  const char* const setting = std::getenv("QUIRE_CUDA_WGMMA");
  return setting == nullptr || std::string_view(setting) != "0";
}

}  // namespace quire::kernels

#endif  // QUIRE_TESTS_KERNELS_CUDA_USES_WGMMA_H_
