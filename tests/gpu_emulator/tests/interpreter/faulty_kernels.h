// Small kernels that are wrong, or that an argument makes wrong.

#ifndef QUIRE_TESTS_GPU_EMULATOR_TESTS_INTERPRETER_FAULTY_KERNELS_H_
#define QUIRE_TESTS_GPU_EMULATOR_TESTS_INTERPRETER_FAULTY_KERNELS_H_

#include <cuda_runtime.h>

#include <cstdint>

namespace quire::emulator {

// Each lane passes its number to its neighbour through shared memory.
enum class WarpSync { kWhole, kPairs, kNone, kWrongLanes, kShuffle };
__global__ void PassWithinWarp(WarpSync sync, int* received);

// Each thread stores its number. The last block to finish sums them all, and
// resets the count for the next launch.
enum class Handoff {
  kEveryThreadFences,
  kOneThreadFences,
  kReleaseAndAcquire,
  kNoFence,
  kFenceOfTheBlockOnly,
  kNoBarrierBeforeFence,
  kReadOnlyCache,
  kFirstBlockResets,
};
__global__ void LastBlockMerges(Handoff handoff, int* parts, uint32_t* finished,
                                int* sum);

// Every thread of every block adds 1 to its own element, not atomically.
__global__ void Increment(int* counts);
// Thread i writes `i / divisor` to byte `i * stride`.
__global__ void WriteBytes(uint8_t* bytes, int stride, int divisor);

// A pair for programmatic dependent launch.
__global__ void Produce(int* values);
__global__ void Consume(bool waits_first, const int* values, int* doubled);

// Prefetches `values` and reads `weights` before its wait for the
// previous kernel, and multiplies the two after it.
__global__ void Scale(const int* weights, const int* values, int* products);

// Each reads the int at `index`, or at a byte `offset`. The arrays have 8
// elements, of which the first `written` have a value.
__global__ void ReadGlobalAt(const void* from, int64_t offset, int* value);
__global__ void ReadSharedAt(int written, int index, int* value);
__global__ void ReadLocalAt(int index, int* value);
__global__ void ReadVectorAt(const void* from, int4* value);
__global__ void WriteDynamicSharedAt(int index);

// Threads below `split` go to one barrier, and the rest to another.
__global__ void SplitBarrier(int split, int* values);
__global__ void WaitForTooMany();
__global__ void WaitForLastBlock(volatile int* flag);
__global__ void ShuffleWithMask(uint32_t mask, int* values);
__global__ void TransposeWithHalfAWarp(uint32_t* values);
__global__ void AssertPositive(int value);
__global__ void Trap();

// Valid CUDA that is not emulated.
__global__ void UnknownOpcode(bool reached);
__global__ void UnknownModifier(uint32_t* value);
__global__ void UnknownRegister(uint32_t* value);
__global__ void UnknownCall(void** pointer);
__global__ void Recurse(int* value);

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_TESTS_INTERPRETER_FAULTY_KERNELS_H_
