#include <cuda_fp16.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/gpu_emulator/tests/interpreter/expect_fault.h"
#include "tests/gpu_emulator/tests/warpgroup/product_kernels.h"
#include "tests/gpu_emulator/tests/warpgroup_gemm/gemm_problem.h"

namespace quire::emulator {
namespace {

constexpr LaunchShape kWarpgroup = {1, 128};

std::vector<uint16_t> ToF16(const std::vector<int>& values) {
  std::vector<uint16_t> bits;
  bits.reserve(values.size());
  for (const int value : values) {
    bits.push_back(__half_as_ushort(__int2half_rn(value)));
  }
  return bits;
}

TEST(WgmmaTest, EveryForm) {
  for (const WgmmaForm& form : kWgmmaForms) {
    const std::vector<int> a = SmallIntegers(64 * kFormDepth, 1);
    const std::vector<int> b = SmallIntegers(form.columns * kFormDepth, 2);
    const auto encode = form.is_f16 ? ToF16 : ToBf16;
    const DeviceArray<uint16_t> left(encode(a));
    const DeviceArray<uint16_t> right(encode(b));
    const DeviceArray<float> sums(64 * form.columns);
    Start(form.kernel, kWarpgroup, left.get(), right.get(), sums.get());
    EXPECT_EQ(sums.Read(), ProductOnHost(a, b, kFormDepth))
        << "form " << &form - kWgmmaForms;
  }
}

class WgmmaDeathTest : public testing::Test {
 protected:
  void ExpectCaught(Misuse misuse, const std::string& instruction,
                    const std::string& problem) const {
    ExpectKernelFault("MultiplyOnes", instruction, problem, [&] {
      Start(MultiplyOnes, kWarpgroup, misuse, sums.get());
    });
  }

  const DeviceArray<float> sums{std::vector<float>(64 * 8)};
};

TEST_F(WgmmaDeathTest, Registers) {
  Start(MultiplyOnes, kWarpgroup, Misuse::kNone, sums.get());
  EXPECT_EQ(sums.Read(), std::vector(64 * 8, 32.0F));
  ExpectCaught(Misuse::kSumsWrittenInFlight, "ld.global",
               "race with a wgmma in flight: it writes the accumulator");
  ExpectCaught(Misuse::kSumsUsedAsFragmentInFlight, "wgmma",
               "race with a wgmma in flight: it uses the accumulator");
  for (const Misuse misuse :
       {Misuse::kSumsChangedWithoutFence, Misuse::kSumsReadWithoutFence}) {
    ExpectCaught(misuse, "wgmma",
                 "no wgmma.fence since the last access to its accumulator");
  }
}

TEST_F(WgmmaDeathTest, Descriptors) {
  ExpectCaught(Misuse::kUnwrittenRow, "wgmma", "uninitialised read");
  ExpectCaught(Misuse::kPastSharedMemory, "wgmma", "out of bounds");
  ExpectCaught(Misuse::kNoSwizzle, "wgmma", "only the 128-byte swizzle");
  ExpectCaught(Misuse::kDescriptorsDiffer, "wgmma", "the warpgroup disagrees");
}

TEST_F(WgmmaDeathTest, MissingWarps) {
  ExpectCaught(Misuse::kOneWarpLeaves, "wgmma",
               "deadlock: the rest of its warpgroup");
  ExpectCaught(Misuse::kOneWarpTakesAnotherBranch, "wgmma",
               "divergent warpgroup");
  ExpectKernelFault("MultiplyOnes", "wgmma", "it needs all 4 warps", [&] {
    Start(MultiplyOnes, {1, 96}, Misuse::kNone, sums.get());
  });
}

TEST(MbarrierTest, AThreadWaitsForOneOfAnyWarp) {
  const DeviceArray<int> received(1);
  for (const int sender : {7, 40}) {
    Start(SendValue, {1, 64}, Signal::kArrival, sender, received.get());
    EXPECT_EQ(received.Read()[0], sender);
  }
}

TEST(MbarrierDeathTest, Misuse) {
  const DeviceArray<int> received(1);
  const auto expect_caught = [&](Signal signal, const std::string& instruction,
                                 const std::string& problem) {
    ExpectKernelFault("SendValue", instruction, problem, [&] {
      Start(SendValue, {1, 64}, signal, 40, received.get());
    });
  };
  expect_caught(Signal::kArrivalBeforeTheValue, "ld.shared",
                "race between warps");
  expect_caught(Signal::kArrivalAtOverwrittenMbarrier, "mbarrier",
                "no mbarrier is there");
  expect_caught(Signal::kArrivalAtMbarrierOfZero, "mbarrier.init",
                "the count is 0");
  expect_caught(Signal::kArrivalAwaitedByNumber, "mbarrier.try_wait",
                "a parity is 0 or 1");
}

TEST(RegisterCountDeathTest, Misuse) {
  ExpectKernelFault("DecreaseToMoreRegisters", "setmaxnreg",
                    "the thread has 40 registers",
                    [] { Start(DecreaseToMoreRegisters, kWarpgroup); });
  ExpectKernelFault("SetRegistersWithoutBounds", "setmaxnreg",
                    "it needs __launch_bounds__",
                    [] { Start(SetRegistersWithoutBounds, kWarpgroup); });
}

}  // namespace
}  // namespace quire::emulator
