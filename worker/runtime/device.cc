#include "worker/runtime/device.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "common/log.h"
#include "common/process/host_limits.h"
#include "common/status.h"
#include "kernels/cpu/cpu_backend.h"

namespace quire::worker {
namespace {

using kernels::CollectiveKind;
using kernels::DType;

absl::Status Unsupported(std::string_view flag, std::string_view value,
                         std::string_view supported) {
  return InvalidArgument("{} {} is not supported by this build (supported: {})",
                         flag, value, supported);
}

absl::StatusOr<std::optional<DType>> ParseType(std::string_view flag,
                                               const std::string& value,
                                               bool allow_fp8) {
  const std::optional<DType> dtype = kernels::ParseDType(value);
  if (value == "auto" || (dtype && (allow_fp8 || dtype != DType::kFp8))) {
    return dtype;
  }
  return Unsupported(
      flag, value,
      allow_fp8 ? "auto, f32, f16, bf16, fp8" : "auto, f32, f16, bf16");
}

absl::StatusOr<CollectiveKind> ParseCollective(const std::string& value) {
  if (value == "auto") return CollectiveKind::kAuto;
  if (value == "shm") return CollectiveKind::kShm;
  if (value == "gloo") return CollectiveKind::kGloo;
  return Unsupported("--collective", value, "auto, shm, gloo");
}

absl::StatusOr<DeviceOptions> ParseFlags(const WorkerFlags& flags,
                                         int local_ranks) {
  DeviceOptions options = {.cuda_device = flags.cuda_device,
                           .cuda_graphs = !flags.no_cuda_graphs};
  options.threads = flags.threads > 0
                        ? flags.threads
                        : std::max(1, UsableCores() / local_ranks);
  const auto simd = kernels::ChooseSimdTarget(flags.simd);
  if (!simd.ok()) return WithContext(simd.status(), "--simd");
  options.simd = *simd;
  QUIRE_ASSIGN_OR_RETURN(
      options.dtype, ParseType("--dtype", flags.dtype, /*allow_fp8=*/false));
  QUIRE_ASSIGN_OR_RETURN(
      options.kv_dtype,
      ParseType("--kv-dtype", flags.kv_dtype, /*allow_fp8=*/true));
  options.int8 = flags.quantize == "int8";
  if (!options.int8 && flags.quantize != "none") {
    return Unsupported("--quantize", flags.quantize, "none, int8");
  }
  QUIRE_ASSIGN_OR_RETURN(options.collective, ParseCollective(flags.collective));
  return options;
}

absl::Status CheckCudaFlags(const WorkerFlags& flags) {
  if (flags.dtype == "f32" || flags.kv_dtype == "f32") {
    return InvalidArgument("{} f32 is for the CPU; CUDA has f16 and bf16",
                           flags.dtype == "f32" ? "--dtype" : "--kv-dtype");
  }
  if (flags.dtype != "auto" && flags.kv_dtype != "auto" &&
      flags.kv_dtype != "fp8" && flags.dtype != flags.kv_dtype) {
    return InvalidArgument(
        "on CUDA, --kv-dtype {} must equal --dtype {}, or be fp8",
        flags.kv_dtype, flags.dtype);
  }
  if (flags.quantize != "none") {
    return InvalidArgument(
        "--quantize {} is for the CPU; CUDA has no quantised weights",
        flags.quantize);
  }
  if (flags.collective != "auto") {
    return InvalidArgument("--collective {} is for the CPU; CUDA uses NCCL",
                           flags.collective);
  }
  return absl::OkStatus();
}

struct CudaHost {
  const kernels::CudaModule* module = nullptr;
  std::vector<kernels::CudaDevice> devices;
};

// An error says why these flags cannot run on CUDA here.
absl::StatusOr<CudaHost> FindCuda(const WorkerFlags& flags,
                                  const CudaLoader& load_cuda) {
  constexpr int kOldestArchitecture = 80;
  QUIRE_RETURN_IF_ERROR(CheckCudaFlags(flags));
  CudaHost host;
  QUIRE_ASSIGN_OR_RETURN(host.module, load_cuda(flags.device == "auto"));
  QUIRE_ASSIGN_OR_RETURN(host.devices, host.module->Devices());
  if (flags.cuda_device >= std::ssize(host.devices)) return host;
  const kernels::CudaDevice& device = host.devices[flags.cuda_device];
  if (device.architecture >= kOldestArchitecture) return host;
  return FailedPrecondition(
      "CUDA device {} ({}) is sm_{}, and the kernels need sm_{} or later",
      flags.cuda_device, device.name, device.architecture, kOldestArchitecture);
}

}  // namespace

absl::StatusOr<const kernels::CudaModule*> LoadCudaIfUsable(bool automatic) {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == '\0') {
    return FailedPrecondition("CUDA_VISIBLE_DEVICES hides every device");
  }
  // The runtime opens the driver by this name too, and so shares the handle.
  if (automatic && dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    return FailedPrecondition("no NVIDIA driver is installed");
  }
  return kernels::LoadCudaModule();
}

absl::StatusOr<DeviceOptions> ChooseDevice(const WorkerFlags& flags,
                                           int local_ranks,
                                           const CudaLoader& load_cuda) {
  QUIRE_ASSIGN_OR_RETURN(DeviceOptions options, ParseFlags(flags, local_ranks));
  if (flags.device == "cpu") return options;

  const bool automatic = flags.device == "auto";
  const absl::StatusOr<CudaHost> host = FindCuda(flags, load_cuda);
  if (!host.ok()) {
    if (!automatic) return WithContext(host.status(), "--device cuda");
    LogInfo("--device auto chose cpu: {}", MessageOf(host.status()));
    return options;
  }
  // Even `auto` does not fall back here: the ranks before this one have GPUs.
  if (flags.cuda_device >= std::ssize(host->devices)) {
    return FailedPrecondition(
        "too few CUDA devices: this rank needs device {}, and the host has {}; "
        "each rank takes one, counting from --cuda-device (or use --device "
        "cpu)",
        flags.cuda_device, host->devices.size());
  }
  if (automatic) {
    LogInfo("--device auto chose cuda: device {} is {}", flags.cuda_device,
            host->devices[flags.cuda_device].name);
  }
  options.cuda = host->module;
  return options;
}

NumberTypes ChooseNumberTypes(const DeviceOptions& options, DType checkpoint) {
  if (options.cuda != nullptr) {
    DType product = checkpoint == DType::kF16 ? DType::kF16 : DType::kBf16;
    if (options.kv_dtype != DType::kFp8) {
      product = options.kv_dtype.value_or(product);
    }
    product = options.dtype.value_or(product);
    return {.product = product, .kv = options.kv_dtype.value_or(product)};
  }
  // Rounding activations pays only where it makes products faster.
  const bool native_bf16 =
      checkpoint == DType::kBf16 && kernels::HasBf16Dot(options.simd);
  const DType product =
      options.dtype.value_or(native_bf16 ? DType::kBf16 : DType::kF32);
  // The cache needs the checkpoint's range: only a model that was made in f16
  // is known to fit that type.
  DType kv = options.dtype.value_or(checkpoint);
  if (kv == DType::kF16 && checkpoint == DType::kBf16) kv = DType::kBf16;
  return {.product = product, .kv = options.kv_dtype.value_or(kv)};
}

absl::StatusOr<std::unique_ptr<kernels::Backend>> MakeBackend(
    const DeviceOptions& options, const NumberTypes& types) {
  if (options.cuda != nullptr) {
    return options.cuda->MakeBackend(
        {.device = options.cuda_device, .dtype = types.product});
  }
  return kernels::MakeCpuBackend(
      {.target = options.simd,
       .threads = options.threads,
       .product_dtype = types.product,
       .int8 = options.int8 ? kernels::FastestInt8Products(options.simd)
                            : kernels::Int8Products::kOff});
}

}  // namespace quire::worker
