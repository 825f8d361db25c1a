// Which launches may overlap the kernel before them. The emulator has a fault
// for one that does so with no wait in its code.

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "kernels/cuda/stream.h"
#include "tests/kernels/cuda/increment.h"
#include "tests/support/backend_test.h"
#include "tests/support/status_matchers.h"

namespace {

// For each launch, whether it was a dependent one.
std::vector<bool> launches;

}  // namespace

// The linker sends this program's launches here.
extern "C" decltype(cudaLaunchKernelExC) __real_cudaLaunchKernelExC;
extern "C" cudaError_t __wrap_cudaLaunchKernelExC(
    const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  launches.push_back(config->numAttrs > 0);
  return __real_cudaLaunchKernelExC(config, kernel, arguments);
}

namespace quire::kernels::cuda {
namespace {

using testing::ElementsAre;

constexpr char kSwitch[] = "QUIRE_CUDA_DEPENDENT_LAUNCH";

class DependentLaunchTest : public testing::Test {
 protected:
  DependentLaunchTest() {
    if (const char* const value = std::getenv(kSwitch)) switch_before_ = value;
    unsetenv(kSwitch);
  }
  ~DependentLaunchTest() override {
    setenv(kSwitch, switch_before_.c_str(), 1);
  }

  // Runs the kernels in a row, on a new stream.
  std::vector<bool> Launch(
      const std::vector<void (*)(int*, Launcher&)>& increments) {
    int* const value = device_.Put<int>({0});
    const auto stream = Stream::Create(gpu, std::nullopt).value();
    launches.clear();
    for (const auto increment : increments)
      increment(value, stream->launcher());
    EXPECT_OK(stream->Wait());
    EXPECT_THAT(device_.Get(value, 1), ElementsAre(increments.size()));
    return launches;
  }

  const CudaDevice gpu = LoadCudaModule().value()->Devices()->front();
  const bool chip_can = gpu.architecture >= 90;

 private:
  TestDevice device_{CudaKind(DType::kBf16)};
  std::string switch_before_;
};

TEST_F(DependentLaunchTest, FollowsEachKernelsBuildAndNotTheDevice) {
  EXPECT_THAT(Launch({IncrementBuiltFor80, IncrementBuiltFor80And90,
                      IncrementBuiltFor80, IncrementBuiltFor80And90}),
              ElementsAre(false, chip_can, false, chip_can));
}

TEST_F(DependentLaunchTest, TheSwitchTurnsItOff) {
  setenv(kSwitch, "0", 1);
  EXPECT_THAT(Launch({IncrementBuiltFor80And90}), ElementsAre(false));
  setenv(kSwitch, "1", 1);
  EXPECT_THAT(Launch({IncrementBuiltFor80And90}), ElementsAre(chip_can));
}

TEST_F(DependentLaunchTest, TheModuleRefusesAnUnknownSetting) {
  setenv(kSwitch, "off", 1);
  EXPECT_TRUE(FailsWith(LoadCudaModule().value()->MakeBackend({}),
                        "QUIRE_CUDA_DEPENDENT_LAUNCH must be 0 or 1"));
}

}  // namespace
}  // namespace quire::kernels::cuda
