#include "kernels/cuda_module.h"

#include <dlfcn.h>

#include <system_error>

#include "common/process/own_folder.h"
#include "common/status.h"

namespace quire::kernels {

std::filesystem::path CudaModulePath() {
  return OwnFolder().parent_path() / "lib/libquire_cuda.so";
}

absl::StatusOr<const CudaModule*> LoadCudaModule(
    const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    return FailedPrecondition(
        "there is no CUDA module at {}; the package quire-cuda has it, and "
        "./run builds it on a host with an NVIDIA driver, the CUDA 13 Toolkit "
        "and NCCL",
        path.string());
  }
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return FailedPrecondition(
        "cannot load the CUDA module, which needs the CUDA 13 runtime, cuBLAS "
        "and NCCL: {}",
        dlerror());
  }
  const auto entry = reinterpret_cast<decltype(&QuireCudaModule)>(
      dlsym(library, "QuireCudaModule"));
  const CudaModule* const loaded = entry ? entry(CudaInterfaceId()) : nullptr;
  if (loaded == nullptr) {
    return FailedPrecondition(
        "{} is not the CUDA module of this build; build both again",
        path.string());
  }
  return loaded;
}

const char* CudaInterfaceId() { return QUIRE_INTERFACE_ID; }

}  // namespace quire::kernels
