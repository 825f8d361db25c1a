#include "tests/gpu_emulator/tests/warpgroup/product_kernels.h"
#include "tests/gpu_emulator/tests/warpgroup_gemm/hopper_ptx.cuh"

namespace quire::emulator {

namespace {

// Rows of 64 elements. Untransposed, a row is a column of B. Transposed, B is
// cut into panels of 64 columns, in which a row is one k.
template <typename Element, int kColumns, bool kTransposed>
__global__ void Multiply(const uint16_t* a, const uint16_t* b, float* c) {
  __shared__ __align__(1024) uint16_t rows[kColumns][64];
  for (int i = threadIdx.x; i < kColumns * kFormDepth; i += blockDim.x) {
    const int column = i / kFormDepth;
    const int k = i % kFormDepth;
    const int row = kTransposed ? column / 64 * kFormDepth + k : column;
    const int place = kTransposed ? column % 64 : k;
    rows[row][place ^ row % 8 * 8] = b[i];
  }
  FenceProxy();
  __syncthreads();

  float sums[kColumns / 2];
  // NaN, which shows if the first step does not drop it.
#pragma unroll
  for (int i = 0; i < kColumns / 2; ++i) sums[i] = __int_as_float(~0);
#pragma unroll 1
  for (int k = 0; k < kFormDepth; k += 16) {
    uint32_t fragment[4];
    LoadFragment(a, kFormDepth, k, fragment);
    Pin(fragment);
    Pin(sums);
    FenceProducts();
    StartProduct<Element, kTransposed>(
        sums, fragment,
        kTransposed ? Descriptor(rows[k], kFormDepth * 128, 1024)
                    : Descriptor(&rows[0][k], 16, 1024),
        k > 0);
    CommitProducts();
    WaitForProducts<0>();
    Pin(sums);
  }
  StoreSums(sums, c);
}

template <typename Element, int kColumns, bool kTransposed>
constexpr WgmmaForm kForm = {kColumns, std::is_same_v<Element, __half>,
                             kTransposed,
                             Multiply<Element, kColumns, kTransposed>};

}  // namespace

const WgmmaForm kWgmmaForms[] = {
    kForm<__nv_bfloat16, 8, false>,   kForm<__nv_bfloat16, 64, false>,
    kForm<__nv_bfloat16, 128, false>, kForm<__nv_bfloat16, 256, false>,
    kForm<__nv_bfloat16, 64, true>,   kForm<__nv_bfloat16, 128, true>,
    kForm<__nv_bfloat16, 256, true>,  kForm<__half, 128, false>,
    kForm<__half, 64, true>,          kForm<__half, 256, true>,
};

__global__ void MultiplyOnes(Misuse misuse, float* c) {
  constexpr uint32_t kOnes = 0x3C003C00;
  __shared__ __align__(1024) uint32_t rows[8][32];
  const int written = misuse == Misuse::kUnwrittenRow ? 7 : 8;
  for (int row = threadIdx.x / 32; row < written; row += blockDim.x / 32) {
    rows[row][threadIdx.x % 32] = kOnes;
  }
  FenceProxy();
  __syncthreads();
  const bool last_warp = threadIdx.x >= 96;
  if (misuse == Misuse::kOneWarpLeaves && last_warp) return;

  uint64_t b = Descriptor(rows, 16, 1024);
  if (misuse == Misuse::kPastSharedMemory) b += sizeof(rows) >> 4;
  if (misuse == Misuse::kNoSwizzle) b &= ~uint64_t{0} >> 2;
  if (misuse == Misuse::kDescriptorsDiffer && last_warp) b += 2;
  uint32_t a[4] = {kOnes, kOnes, kOnes, kOnes};
  float sums[4] = {};
  Pin(a);
  Pin(sums);
  FenceProducts();
  if (misuse == Misuse::kOneWarpTakesAnotherBranch && last_warp) {
    return StartProduct<__nv_bfloat16, false>(sums, a, b, 0);
  }
  StartProduct<__half, false>(sums, a, b, 0);
  CommitProducts();
  if (misuse == Misuse::kSumsWrittenInFlight) {
    asm volatile("ld.global.f32 %0, [%1];" : "+f"(sums[0]) : "l"(c));
  }
  if (misuse == Misuse::kSumsUsedAsFragmentInFlight) {
    float others[4] = {};
    a[0] = __float_as_uint(sums[0]);
    return StartProduct<__half, false>(others, a, b, 0);
  }
  WaitForProducts<0>();
  Pin(sums);
  if (misuse == Misuse::kSumsChangedWithoutFence) {
    sums[0] *= 2;
  } else if (misuse == Misuse::kSumsReadWithoutFence) {
    c[threadIdx.x] = sums[0];
  } else {
    FenceProducts();
  }
  StartProduct<__half, false>(sums, a, b, 1);
  CommitProducts();
  WaitForProducts<0>();
  Pin(sums);
  StoreSums(sums, c);
}

__global__ void SendValue(Signal signal, int sender, int* received) {
  __shared__ uint64_t sent;
  __shared__ int value;
  if (threadIdx.x == 0) {
    InitMbarrier(&sent, signal == Signal::kArrivalAtMbarrierOfZero ? 0 : 1);
    if (signal == Signal::kArrivalAtOverwrittenMbarrier) sent = 0;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    Wait(&sent, signal == Signal::kArrivalAwaitedByNumber ? 2 : 0);
    *received = value;
  } else if (static_cast<int>(threadIdx.x) == sender) {
    if (signal == Signal::kArrivalBeforeTheValue) Arrive(&sent);
    value = sender;
    if (signal != Signal::kArrivalBeforeTheValue) Arrive(&sent);
  }
}

__global__ void __launch_bounds__(384, 1) DecreaseToMoreRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  asm volatile("setmaxnreg.dec.sync.aligned.u32 48;");
}

__global__ void SetRegistersWithoutBounds() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
}

}  // namespace quire::emulator
