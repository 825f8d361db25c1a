// Correct kernels in which threads branch, call and work together.

#ifndef QUIRE_TESTS_GPU_EMULATOR_TESTS_INTERPRETER_THREAD_KERNELS_H_
#define QUIRE_TESTS_GPU_EMULATOR_TESTS_INTERPRETER_THREAD_KERNELS_H_

#include <cuda_runtime.h>

#include <cstdint>

namespace quire::emulator {

// Each applies to thread i the function that its twin computes on the host.
struct ThreadFunction {
  const char* name;
  void (*kernel)(uint32_t* results);
  uint32_t (*on_host)(uint32_t i);
};
extern const ThreadFunction kThreadFunctions[5];

struct Mixed {
  int8_t tiny;
  double wide;
  int16_t table[5];
  float4 aligned;
};
// Thread i gets the sum of `first`, the scalars, `aligned.w` and `table[i]`.
__global__ void SumByValue(char first, Mixed mixed, double* sums);
__global__ void SumInPlace(char first, __grid_constant__ const Mixed mixed,
                           double* sums);

// Each thread writes its own linear index, as worked out from its registers.
__global__ void NumberThreads(uint32_t* numbers);

struct Exchanged {
  int up, down, butterfly, indexed;  // By 3, 3, 5 and from lane 2, in eights.
  int among_odd;                     // From the next odd lane, in a branch.
  uint32_t ballot, same, active;  // Of being negative, of parity, of oddness.
  int any, all, sum, least;
};
__global__ void Exchange(const int* values, Exchanged* results);

struct Totals {
  int sum, least, greatest;
  uint32_t all, any, parity, up, down, swapped, locked, lock;
  uint64_t wide;
  float real;
  double precise;
};
// Thread i contributes `values[i]`, and receives a ticket.
__global__ void Accumulate(const int* values, Totals* totals, int* tickets);

// For 64 threads. One warp hands `rounds` rows to the other, which sums them.
__global__ void HandOver(int rounds, int* sums);
// Threads from `stay` on leave at once. The rest get the count of multiples of
// three among them, plus 1000 if all are below 70 and 10000 if any is 50.
__global__ void CountAtBarrier(int stay, int* counts);
// For two warps. The first spins until the second has written a 7.
__global__ void WaitForLaterWarp(int* seen);

__global__ void Greet(const char* name);

// With CUB, for one block.
inline constexpr int kCubThreads = 128;
inline constexpr int kCubItems = 4 * kCubThreads;
__global__ void CubSum(const int* values, int count, int* sum);
__global__ void CubScan(const int* values, int* sums);
__global__ void CubSortDescending(float* keys, int* values);

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_TESTS_INTERPRETER_THREAD_KERNELS_H_
