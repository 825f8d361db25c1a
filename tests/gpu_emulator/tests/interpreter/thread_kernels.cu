#include <cstdio>

#include "tests/gpu_emulator/tests/interpreter/thread_kernels.h"

namespace quire::emulator {

namespace {

__host__ __device__ uint32_t Loops(uint32_t i) {
  uint32_t steps = 0;
  for (uint32_t n = i + 1; n != 1; ++steps) {
    if (n % 2 == 0) {
      n /= 2;
      continue;
    }
    for (uint32_t j = 0; j < n % 5; ++j) steps += j * n;
    if (n == 17) return steps + 1000;
    n = 3 * n + 1;
  }
  return steps;
}

__host__ __device__ uint32_t Switches(uint32_t i) {
  uint32_t x = i;
  for (uint32_t round = 0; round < 6; ++round) {
    // clang-format off
    switch ((x + round) % 13) {
      case 0: x = x * 7 + 1; break;
      case 1: x /= i + 1; [[fallthrough]];
      case 2: x ^= 0x55; break;
      case 3: x = Loops(x % 50); break;
      case 4: x <<= 3; break;
      case 5: return x;
      case 6: x %= round + 11; break;
      case 7: x -= i; break;
      case 8: x = ~x; break;
      case 9: x *= x; break;
      case 10: x += round; break;
      default: x >>= 1;
    }
    // clang-format on
  }
  return x;
}

__host__ __device__ uint32_t LocalArrays(uint32_t i) {
  uint16_t counts[19] = {};
  int8_t last[7] = {};
  for (uint32_t j = 0; j < i; ++j) {
    counts[j * i % 19] += j;
    last[j % 7] = j * 5;
  }
  return counts[i % 19] * 1000 + last[i % 7];
}

struct Pair {
  uint8_t low;
  uint64_t high;
};

__host__ __device__ __noinline__ Pair Twist(Pair pair, uint32_t* calls) {
  ++*calls;
  if (pair.low % 3 == 0) return {1, pair.high + pair.low};
  return {static_cast<uint8_t>(pair.high), pair.high * pair.low};
}

__host__ __device__ __noinline__ uint64_t TwistTwice(uint32_t i,
                                                     uint32_t* calls) {
  return Twist(Twist({static_cast<uint8_t>(i), i + 5}, calls), calls).high;
}

// Lanes enter the same functions from different places.
__host__ __device__ uint32_t Calls(uint32_t i) {
  uint32_t calls = 0;
  uint64_t x = i % 2 == 0 ? TwistTwice(i, &calls) : Twist({2, i}, &calls).low;
  for (uint32_t j = 0; j < i % 4; ++j) x += TwistTwice(x + j, &calls);
  return x * 16 + calls;
}

__constant__ int16_t kPrimes[] = {2, -3, 5, -7};
__device__ float halves[] = {0.5F, 1.5F, 2.5F};
__device__ float* second_half = &halves[1];

__device__ uint32_t Variables(uint32_t i) {
  return kPrimes[i % 4] * 100 + static_cast<int>(second_half[i % 2] * 2);
}

uint32_t VariablesOnHost(uint32_t i) {
  const int expected[] = {203, -295, 503, -695};
  return expected[i % 4];
}

template <uint32_t (*kFunction)(uint32_t)>
__global__ void Apply(uint32_t* results) {
  const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  results[i] = kFunction(i);
}

__device__ __noinline__ double SumOf(const Mixed& mixed) {
  return mixed.tiny + mixed.wide + mixed.aligned.w + mixed.table[threadIdx.x];
}

__device__ void IncrementUnderLock(uint32_t* lock, uint32_t* counter) {
  while (atomicCAS(lock, 0, 1) != 0) __nanosleep(10);
  __threadfence();
  ++*counter;
  __threadfence();
  atomicExch(lock, 0);
}

}  // namespace

const ThreadFunction kThreadFunctions[] = {
    {"loops", Apply<Loops>, Loops},
    {"switches", Apply<Switches>, Switches},
    {"local arrays", Apply<LocalArrays>, LocalArrays},
    {"calls", Apply<Calls>, Calls},
    {"variables", Apply<Variables>, VariablesOnHost},
};

__global__ void SumByValue(char first, Mixed mixed, double* sums) {
  sums[threadIdx.x] = first + SumOf(mixed);
}

__global__ void SumInPlace(char first, __grid_constant__ const Mixed mixed,
                           double* sums) {
  sums[threadIdx.x] = first + SumOf(mixed);
}

__global__ void NumberThreads(uint32_t* numbers) {
  const uint32_t block =
      (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const uint32_t thread =
      (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  uint32_t lane;
  uint32_t lanes_below;
  asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt;"
      : "=r"(lane), "=r"(lanes_below));
  const uint32_t first = block * blockDim.x * blockDim.y * blockDim.z;
  numbers[first + thread / warpSize * warpSize + lane] =
      first + thread / 32 * 32 + __popc(lanes_below);
}

__global__ void Exchange(const int* values, Exchanged* results) {
  const int x = values[threadIdx.x];
  Exchanged& result = results[threadIdx.x];
  result.up = __shfl_up_sync(~0U, x, 3, 8);
  result.down = __shfl_down_sync(~0U, x, 3, 8);
  result.butterfly = __shfl_xor_sync(~0U, x, 5, 8);
  result.indexed = __shfl_sync(~0U, x, 10, 8);
  if (threadIdx.x % 2 == 1) {
    result.among_odd = __shfl_sync(0xAAAAAAAA, x, threadIdx.x + 2);
    result.active = __activemask();
  }
  result.ballot = __ballot_sync(~0U, x < 0);
  result.same = __match_any_sync(~0U, x & 1);
  // Each half of the warp by itself.
  const uint32_t half = 0xFFFF << (threadIdx.x & 16);
  result.any = __any_sync(half, threadIdx.x == 20);
  result.all = __all_sync(half, threadIdx.x != 20);
  result.sum = __reduce_add_sync(half, x);
  result.least = __reduce_min_sync(half, x);
}

__global__ void Accumulate(const int* values, Totals* totals, int* tickets) {
  __shared__ int next_ticket;
  if (threadIdx.x == 0) next_ticket = blockIdx.x * blockDim.x;
  __syncthreads();
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int x = values[i];
  tickets[i] = atomicAdd(&next_ticket, 1);
  atomicAdd(&totals->sum, x);
  atomicMin(&totals->least, x);
  atomicMax(&totals->greatest, x);
  atomicAnd(&totals->all, x | 0xF0);
  atomicOr(&totals->any, x & 0xF0);
  atomicXor(&totals->parity, x);
  atomicInc(&totals->up, 6);
  atomicDec(&totals->down, 6);
  atomicAdd(reinterpret_cast<unsigned long long*>(&totals->wide), 1ULL << 31);
  atomicAdd(&totals->real, x);
  atomicAdd(&totals->precise, x / 4.0);
  for (uint32_t seen = 0, guess = 1; seen != guess;) {
    guess = seen;
    seen = atomicCAS(&totals->swapped, guess, guess + 3);
  }
  if (i % 16 == 0) IncrementUnderLock(&totals->lock, &totals->locked);
}

__global__ void HandOver(int rounds, int* sums) {
  __shared__ int row[32];
  const int lane = threadIdx.x % 32;
  int sum = 0;
  for (int round = 0; round < rounds; ++round) {
    if (threadIdx.x >= 32) {
      row[lane] = round * lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      sum += row[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
  if (threadIdx.x < 32) sums[lane] = sum;
}

__global__ void CountAtBarrier(int stay, int* counts) {
  const int i = threadIdx.x;
  if (i >= stay) return;
  counts[i] = __syncthreads_count(i % 3 == 0) +
              1000 * __syncthreads_and(i < 70) +
              10000 * __syncthreads_or(i == 50);
}

__global__ void WaitForLaterWarp(int* seen) {
  __shared__ int message;
  __shared__ volatile int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 32) {
    message = 7;
    __threadfence_block();
    ready = 1;
  } else if (threadIdx.x == 0) {
    while (ready == 0) continue;
    __threadfence_block();
    *seen = message;
  }
}

__global__ void Greet(const char* name) {
  printf("%s: %3d%% %.2f %llx %u\n", name, -5, 1.5F, 1ULL << 40, ~0U);
}

}  // namespace quire::emulator
