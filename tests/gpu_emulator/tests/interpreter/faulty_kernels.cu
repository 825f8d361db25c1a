#undef NDEBUG
#include <cassert>

#include "tests/gpu_emulator/tests/interpreter/faulty_kernels.h"

namespace quire::emulator {

namespace {

// How many blocks finished before this one.
__device__ uint32_t CountFinished(Handoff handoff, uint32_t* finished) {
  if (handoff == Handoff::kReleaseAndAcquire) {
    uint32_t earlier;
    asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;"
                 : "=r"(earlier)
                 : "l"(finished)
                 : "memory");
    return earlier;
  }
  if (handoff == Handoff::kFenceOfTheBlockOnly) {
    __threadfence_block();
  } else if (handoff != Handoff::kNoFence &&
             handoff != Handoff::kEveryThreadFences) {
    __threadfence();
  }
  return atomicAdd(finished, 1);
}

__device__ __noinline__ int Fibonacci(int n) {
  return n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);
}

}  // namespace

__global__ void PassWithinWarp(WarpSync sync, int* received) {
  __shared__ int slots[32];
  const int lane = threadIdx.x;
  slots[lane] = lane;
  if (sync == WarpSync::kWhole) __syncwarp();
  if (sync == WarpSync::kPairs) __syncwarp(3 << (lane & ~1));
  if (sync == WarpSync::kWrongLanes) __syncwarp(0x55555555 << lane % 2);
  if (sync == WarpSync::kShuffle)
    received[lane] = __shfl_xor_sync(~0U, lane, 1);
  received[lane] = slots[lane ^ 1];
}

__global__ void LastBlockMerges(Handoff handoff, int* parts, uint32_t* finished,
                                int* sum) {
  __shared__ bool last;
  const int own = blockIdx.x * blockDim.x + threadIdx.x;
  parts[own] = own;
  if (handoff == Handoff::kEveryThreadFences) __threadfence();
  if (handoff != Handoff::kNoBarrierBeforeFence) __syncthreads();
  if (threadIdx.x == 0)
    last = CountFinished(handoff, finished) == gridDim.x - 1;
  __syncthreads();
  const bool resets =
      handoff == Handoff::kFirstBlockResets ? blockIdx.x == 0 : last;
  if (resets && threadIdx.x == 1) *finished = 0;
  if (!last) return;
  __threadfence();
  for (uint32_t i = threadIdx.x; i < gridDim.x * blockDim.x; i += blockDim.x) {
    atomicAdd(sum,
              handoff == Handoff::kReadOnlyCache ? __ldg(&parts[i]) : parts[i]);
  }
}

__global__ void Increment(int* counts) { ++counts[threadIdx.x]; }

__global__ void WriteBytes(uint8_t* bytes, int stride, int divisor) {
  bytes[threadIdx.x * stride] = threadIdx.x / divisor;
}

__global__ void Produce(int* values) {
  cudaTriggerProgrammaticLaunchCompletion();
  values[threadIdx.x] = threadIdx.x;
}

__global__ void Consume(bool waits_first, const int* values, int* doubled) {
  if (waits_first) cudaGridDependencySynchronize();
  const int value = values[threadIdx.x];
  cudaGridDependencySynchronize();
  doubled[threadIdx.x] = 2 * value;
}

__global__ void Scale(const int* weights, const int* values, int* products) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(values));
  int weight;
  asm volatile("ld.global.nc.L1::no_allocate.L2::256B.b32 %0, [%1];"
               : "=r"(weight)
               : "l"(weights + threadIdx.x));
  cudaGridDependencySynchronize();
  products[threadIdx.x] = weight * values[threadIdx.x];
}

__global__ void ReadGlobalAt(const void* from, int64_t offset, int* value) {
  *value =
      *reinterpret_cast<const int*>(static_cast<const char*>(from) + offset);
}

__global__ void ReadSharedAt(int written, int index, int* value) {
  __shared__ int table[8];
  // What one block leaves is of no use to the next.
  for (int i = 0; i < (blockIdx.x == 0 ? 8 : written); ++i) table[i] = i;
  value[blockIdx.x] = table[index];
}

__global__ void ReadLocalAt(int index, int* value) {
  volatile int table[8];
  for (int i = 0; i < 8; ++i) table[i] = i;
  *value = table[index];
}

__global__ void ReadVectorAt(const void* from, int4* value) {
  *value = *static_cast<const int4*>(from);
}

__global__ void WriteDynamicSharedAt(int index) {
  extern __shared__ int dynamic[];
  dynamic[index] = 1;
}

__global__ void SplitBarrier(int split, int* values) {
  if (static_cast<int>(threadIdx.x) < split) {
    values[threadIdx.x] = 1;
    __syncthreads();
  } else {
    values[threadIdx.x] = __syncthreads_count(1);
  }
}

__global__ void WaitForTooMany() { asm volatile("bar.sync 1, 96;"); }

__global__ void WaitForLastBlock(volatile int* flag) {
  if (blockIdx.x == gridDim.x - 1) *flag = 1;
  while (*flag == 0) continue;
}

__global__ void ShuffleWithMask(uint32_t mask, int* values) {
  values[threadIdx.x] = __shfl_sync(mask, 1, 0);
}

__global__ void TransposeWithHalfAWarp(uint32_t* values) {
  uint32_t matrix = threadIdx.x;
  if (threadIdx.x >= 16) return;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
  values[threadIdx.x] = matrix;
}

__global__ void AssertPositive(int value) { assert(value > 0); }

__global__ void Trap() { __trap(); }

__global__ void UnknownOpcode(bool reached) {
  if (reached) asm volatile("pmevent 1;");
}

__global__ void UnknownModifier(uint32_t* value) {
  asm("prmt.b32.f4e %0, %0, %0, 1;" : "+r"(*value));
}

__global__ void UnknownRegister(uint32_t* value) { *value = clock(); }

__global__ void UnknownCall(void** pointer) { *pointer = malloc(8); }

__global__ void Recurse(int* value) { *value = Fibonacci(*value); }

}  // namespace quire::emulator
