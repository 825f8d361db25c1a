// Hopper's instructions, for the emulator's own test kernels.

#ifndef QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_HOPPER_PTX_CUH_
#define QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_HOPPER_PTX_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace quire::emulator {

inline __device__ uint32_t SharedAddress(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

inline __device__ void InitMbarrier(uint64_t* mbarrier, int count) {
  asm volatile(
      "mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(SharedAddress(mbarrier)),
      "r"(count)
      : "memory");
}

inline __device__ void Arrive(uint64_t* mbarrier) {
  asm volatile(
      "mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(SharedAddress(mbarrier))
      : "memory");
}

inline __device__ bool TryWait(uint64_t* mbarrier, int parity) {
  int complete;
  asm volatile(
      "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
      "selp.b32 %0, 1, 0, p; }"
      : "=r"(complete)
      : "r"(SharedAddress(mbarrier)), "r"(parity)
      : "memory");
  return complete != 0;
}

inline __device__ void Wait(uint64_t* mbarrier, int parity) {
  while (!TryWait(mbarrier, parity)) continue;
}

inline __device__ void StartCopy(void* to, const void* from) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(SharedAddress(to)),
      "l"(from)
      : "memory");
}

inline __device__ void WaitForCopies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

inline __device__ void FenceProxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

inline __device__ void FenceProducts() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

inline __device__ void CommitProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kGroupsLeft>
__device__ void WaitForProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kGroupsLeft)
               : "memory");
}

// Keeps the compiler from moving these registers' arithmetic past this point.
template <int kCount>
__device__ void Pin(float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(values[i])::"memory");
}

inline __device__ void Pin(uint32_t (&values)[4]) {
#pragma unroll
  for (uint32_t& value : values) asm volatile("" : "+r"(value)::"memory");
}

// With the 128-byte swizzle. The offsets are in bytes.
inline __device__ uint64_t Descriptor(const void* start, uint64_t leading,
                                      uint64_t stride) {
  return SharedAddress(start) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 |
         uint64_t{1} << 62;
}

// This thread's part of columns `k` to `k + 15` of 64 rows of A.
inline __device__ void LoadFragment(const uint16_t* a, int row_length, int k,
                                    uint32_t (&fragment)[4]) {
  const int row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    fragment[i] = *reinterpret_cast<const uint32_t*>(
        &a[(row + i % 2 * 8) * row_length + k + i / 2 * 8 +
           threadIdx.x % 4 * 2]);
  }
}

// To 64 rows of C.
template <int kCount>
__device__ void StoreSums(const float (&sums)[kCount], float* c) {
  const int row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    c[(row + i / 2 % 2 * 8) * 2 * kCount + i / 4 * 8 + threadIdx.x % 4 * 2 +
      i % 2] = sums[i];
  }
}

// Inline PTX numbers its operands: the sums first, then A, B and scale-d.
#define SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define SUMS_128(i) SUMS_64(i), SUMS_64(i + 64)
#define TEN(tens)                                                        \
  ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens \
  "5,%" #tens "6,%" #tens "7,%" #tens "8,%" #tens "9"
#define FIRST_30 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9" TEN(1) TEN(2)
#define FIRST_60 FIRST_30 TEN(3) TEN(4) TEN(5)
#define FIRST_120 FIRST_60 TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
#define OPERANDS_4 "{%0,%1,%2,%3}, {%4,%5,%6,%7}, %8"
#define OPERANDS_32 "{" FIRST_30 ",%30,%31}, {%32,%33,%34,%35}, %36"
#define OPERANDS_64 "{" FIRST_60 ",%60,%61,%62,%63}, {%64,%65,%66,%67}, %68"
#define OPERANDS_128                           \
  "{" FIRST_120                                \
  ",%120,%121,%122,%123,%124,%125,%126,%127}," \
  "{%128,%129,%130,%131}, %132"
#define SCALE_4 "%9"
#define SCALE_32 "%37"
#define SCALE_64 "%69"
#define SCALE_128 "%133"
#define WGMMA(columns, count, type, transposed)                             \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " SCALE_##count              \
               ", 0;"                                                       \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type \
               "." type " " OPERANDS_##count ", p, 1, 1, " transposed "; }" \
               : SUMS_##count(0)                                            \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b),        \
                 "r"(accumulates))
#define WGMMA_OF_SHAPE(columns, count)                                         \
  if constexpr (kCount == count) {                                             \
    if constexpr (kIsF16 && kTransposed) WGMMA(columns, count, "f16", "1");    \
    if constexpr (kIsF16 && !kTransposed) WGMMA(columns, count, "f16", "0");   \
    if constexpr (!kIsF16 && kTransposed) WGMMA(columns, count, "bf16", "1");  \
    if constexpr (!kIsF16 && !kTransposed) WGMMA(columns, count, "bf16", "0"); \
  }

// d = A B, plus d if it `accumulates`.
template <typename Element, bool kTransposed, int kCount>
__device__ void StartProduct(float (&d)[kCount], const uint32_t (&a)[4],
                             uint64_t b, int accumulates) {
  constexpr bool kIsF16 = std::is_same_v<Element, __half>;
  WGMMA_OF_SHAPE(8, 4)
  WGMMA_OF_SHAPE(64, 32)
  WGMMA_OF_SHAPE(128, 64)
  WGMMA_OF_SHAPE(256, 128)
}

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_HOPPER_PTX_CUH_
