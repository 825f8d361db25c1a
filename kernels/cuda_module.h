// Gives access to the CUDA back end without including or linking any of CUDA.
// The back end is a module, libquire_cuda.so, that is loaded on demand, so the
// same programs start on a host with no driver and no CUDA libraries.

#ifndef QUIRE_KERNELS_CUDA_MODULE_H_
#define QUIRE_KERNELS_CUDA_MODULE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/collective/connect.h"

namespace quire::kernels {

struct CudaDevice {
  std::string name;
  int architecture = 0;  // 90 for sm_90.
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
};

struct CudaOptions {
  int device = 0;
  // The type of weights, activations and any KV cache that is not FP8.
  DType dtype = DType::kBf16;
  // If set, the back end uses this cudaStream_t, which must outlive it, and
  // creates none of its own. A null pointer is the default stream.
  std::optional<void*> stream;
};

struct NcclOptions {
  int rank = 0;
  int num_ranks = 1;
  // The size, in elements, of the largest shard given to GatherColumns().
  int64_t gather_elements = 0;
};

// The entry points of the loaded module. Thread-safe.
class CudaModule {
 public:
  // Returns the devices that this process can see, at least one. An error says
  // what the host lacks: a driver, a new enough driver, or a device.
  virtual absl::StatusOr<std::vector<CudaDevice>> Devices() const = 0;

  // Creates a back end and makes its device current on the calling thread, as
  // it must be whenever the back end is used. Buffers may outlive the back end.
  virtual absl::StatusOr<std::unique_ptr<Backend>> MakeBackend(
      const CudaOptions& options) const = 0;

  // Joins a group of one or more ranks, which must all call this at about the
  // same time. `backend` comes from MakeBackend(), must outlive the collective,
  // and may have only one collective at a time.
  //
  // The collective's calls are queued in order with the back end's operations,
  // and can be captured in the same graphs. Once the collective has failed or
  // been aborted, the back end's Wait() and events fail too. To reuse the back
  // end, destroy the graphs that hold collective calls, and then the
  // collective.
  virtual absl::StatusOr<std::unique_ptr<Collective>> Connect(
      Backend& backend, const NcclOptions& options,
      const Rendezvous& rendezvous) const = 0;

 protected:
  ~CudaModule() = default;
};

// Returns ../lib/libquire_cuda.so, relative to the running program's folder.
std::filesystem::path CudaModulePath();

// Loads the module, which is never unloaded. An error gives the cause: the
// module is missing, an NVIDIA library is missing, or the builds differ.
absl::StatusOr<const CudaModule*> LoadCudaModule(
    const std::filesystem::path& path = CudaModulePath());

// Returns a hash of the headers whose types pass between a program and the
// module. Builds with different hashes may disagree on those types.
const char* CudaInterfaceId();

}  // namespace quire::kernels

// The module's only export. Returns null if `interface_id` is not the module's.
extern "C" const quire::kernels::CudaModule* QuireCudaModule(
    const char* interface_id);

#endif  // QUIRE_KERNELS_CUDA_MODULE_H_
