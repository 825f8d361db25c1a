// Times operations on CUDA device 0, or describes the devices, and prints JSON.
// The caller knows the work's bytes and arithmetic.

#include <cuda_runtime_api.h>

#include <string>
#include <string_view>

#include "common/status.h"
#include "kernels/cuda/errors.h"
#include "kernels/cuda_module.h"
#include "tests/gpu_check/bench/operands.h"
#include "tests/gpu_check/bench/operations.h"

namespace quire::gpu_check {
namespace {

constexpr char kUsage[] = R"(Usage: gpu_bench COMMAND [then COMMAND]...
  devices
  copy ROUNDS REPEATS MEBIBYTES
  attention ROUNDS REPEATS LAYERS SEQS Q_LEN KV_LEN Q_HEADS KV_HEADS HEAD_DIM
            BLOCK_SIZE [KV_BITS [WINDOW [LATENT_DIM]]]
  experts ROUNDS REPEATS LAYERS TOKENS EXPERTS TOP_K HIDDEN WIDTH
  product ROUNDS REPEATS LAYERS TOKENS OUTPUTS INPUTS OUT_BITS
  sampler ROUNDS REPEATS CALLS ROWS VOCAB TOP_P [TEMPERATURE [TOP_K [LOGPROBS]]]
KV_BITS is 16, or 8 for FP8. WINDOW counts keys, and LATENT_DIM is the part of
HEAD_DIM that is the value in MLA; for either, 0 is none. OUT_BITS is 16 or 32.
TOP_P and TEMPERATURE are in hundredths; a TEMPERATURE of 0 is greedy.
Prints the seconds of one copy, layer or call, in the median of ROUNDS rounds,
and how many experts a layer uses on average.)";

struct Operation {
  std::string_view name;
  // How many numbers it takes after ROUNDS and REPEATS.
  int required;
  int optional;
  decltype(&TimeCopy) time;
};

constexpr Operation kOperations[] = {
    {"copy", 1, 0, TimeCopy},       {"attention", 8, 3, TimeAttention},
    {"experts", 6, 0, TimeExperts}, {"product", 5, 0, TimeProduct},
    {"sampler", 4, 3, TimeSampler},
};

absl::StatusOr<std::string> DescribeDevices(const kernels::CudaModule& cuda) {
  QUIRE_ASSIGN_OR_RETURN(const auto devices, cuda.Devices());
  int driver = 0;
  int runtime = 0;
  QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaDriverGetVersion, &driver));
  QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaRuntimeGetVersion, &runtime));
  const kernels::CudaDevice& first = devices.front();
  return fmt::format(
      R"({{"count": {}, "name": "{}", "architecture": {}, )"
      R"("multiprocessors": {}, "bytes": {}, "driver": {}, "runtime": {}}})",
      devices.size(), first.name, first.architecture, first.multiprocessors,
      first.memory_bytes, driver, runtime);
}

absl::StatusOr<std::string> Run(Command command) {
  if (command.name == "devices" && command.Takes(0)) {
    QUIRE_ASSIGN_OR_RETURN(const kernels::CudaModule* const cuda,
                           kernels::LoadCudaModule());
    return DescribeDevices(*cuda);
  }
  for (const auto& [name, required, optional, time] : kOperations) {
    if (command.name != name || !command.Takes(2 + required, optional))
      continue;
    QUIRE_ASSIGN_OR_RETURN(const kernels::CudaModule* const cuda,
                           kernels::LoadCudaModule());
    QUIRE_ASSIGN_OR_RETURN(const auto backend,
                           cuda->MakeBackend({.dtype = kDType}));
    const Timing timing = {command[0], command[1]};
    command.numbers.erase(command.numbers.begin(), command.numbers.begin() + 2);
    return time(*backend, timing, command);
  }
  return InvalidArgument("{}", kUsage);
}

}  // namespace
}  // namespace quire::gpu_check

int main(int argc, char** argv) {
  const auto commands =
      quire::gpu_check::ParseCommands({argv + 1, argv + argc});
  return quire::gpu_check::RunCommands(commands, quire::gpu_check::Run);
}
