#include "tests/gpu_emulator/tests/warpgroup_gemm/hopper_ptx.cuh"
#include "tests/gpu_emulator/tests/warpgroup_gemm/warpgroup_gemm.h"

namespace quire::emulator {

namespace {

constexpr int kStages = 3;
constexpr int kSteps = kGemmTileDepth / 16;
constexpr int kRowChunks = kGemmTileDepth / 8;

struct alignas(1024) Ring {
  uint4 stages[kStages][kGemmColumns][kRowChunks];
  uint64_t full[kStages];
  uint64_t empty[kStages];
};

using Fragments = uint32_t[kSteps][4];

__device__ void Initialise(Handover handover, GemmBug bug, Ring& ring) {
  int producers = handover == Handover::kWarpsArrive ? 4 : 128;
  if (bug == GemmBug::kTooFewArrivalsExpected) producers /= 2;
  if (bug == GemmBug::kTooManyArrivalsExpected) ++producers;
  for (int stage = 0; stage < kStages; ++stage) {
    InitMbarrier(&ring.full[stage], producers);
    InitMbarrier(&ring.empty[stage], bug == GemmBug::kOneWarpReleases ? 2 : 8);
  }
}

__device__ void HandOver(Handover handover, GemmBug bug, uint64_t* full) {
  if (bug == GemmBug::kProxyFenceBeforeCopiesLand) FenceProxy();
  if (bug != GemmBug::kArrivalBeforeCopiesLand) WaitForCopies();
  if (handover != Handover::kConsumersFence && bug != GemmBug::kNoProxyFence &&
      bug != GemmBug::kProxyFenceBeforeCopiesLand) {
    FenceProxy();
  }
  if (handover != Handover::kWarpsArrive) return Arrive(full);
  if (bug != GemmBug::kNoSyncwarpBeforeArrival) __syncwarp();
  if (threadIdx.x % 32 == 0) Arrive(full);
}

__device__ void Produce(Handover handover, GemmBug bug, const uint16_t* b,
                        int tiles, Ring& ring) {
  for (int tile = 0; tile < tiles; ++tile) {
    const int stage = tile % kStages;
    // A new mbarrier counts as having completed a phase of parity 1.
    const int first_parity = bug == GemmBug::kWrongFirstParity ? 0 : 1;
    if (bug != GemmBug::kNoWaitForEmptyStage) {
      Wait(&ring.empty[stage], (first_parity + tile / kStages) % 2);
    }
    for (int i = threadIdx.x; i < kGemmColumns * kRowChunks; i += 128) {
      const int column = i / kRowChunks;
      const int chunk = i % kRowChunks;
      StartCopy(&ring.stages[stage][column][chunk ^ column % 8],
                &b[(column * tiles + tile) * kGemmTileDepth + 8 * chunk]);
    }
    HandOver(handover, bug, &ring.full[stage]);
  }
}

struct Consumer {
  __device__ void Load(int tile, Fragments& fragments) const {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      LoadFragment(a, tiles * kGemmTileDepth, tile * kGemmTileDepth + 16 * step,
                   fragments[step]);
      Pin(fragments[step]);
    }
  }

  __device__ void Acquire(int tile) const {
    if (bug == GemmBug::kProxyFenceBeforeWait) FenceProxy();
    if (bug != GemmBug::kNoWaitForFullStage) {
      Wait(&ring.full[tile % kStages], tile / kStages % 2);
    }
    if (handover == Handover::kConsumersFence &&
        bug != GemmBug::kNoProxyFence &&
        bug != GemmBug::kProxyFenceBeforeWait) {
      FenceProxy();
    }
  }

  __device__ void Release(int tile) const {
    const int arrivers = bug == GemmBug::kOneWarpReleases ? 128 : 32;
    if (threadIdx.x % arrivers == 0) Arrive(&ring.empty[tile % kStages]);
  }

  __device__ void TakeTurn() const {
    asm volatile("bar.sync %0, 256;" ::"r"(1 + index) : "memory");
  }
  __device__ void PassTurn() const {
    asm volatile("bar.arrive %0, 256;" ::"r"(2 - index) : "memory");
  }

  __device__ void Multiply(int tile, Fragments& fragments) {
    Load(tile, fragments);
    Acquire(tile);
    TakeTurn();
    if (bug != (tile == 0 ? GemmBug::kNoFirstWgmmaFence
                          : GemmBug::kNoLaterWgmmaFence)) {
      FenceProducts();
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      StartProduct<__nv_bfloat16, false>(
          sums, fragments[step],
          Descriptor(&ring.stages[tile % kStages][0][2 * step], 16, 1024),
          tile > 0 || step > 0);
    }
    if (bug != GemmBug::kNoCommit) CommitProducts();
    if (index == 0 || tile + 1 < tiles) PassTurn();
    if (bug == GemmBug::kStageReleasedInFlight && tile > 0) Release(tile - 1);
    WaitForProducts<1>();
    if (bug != GemmBug::kStageReleasedInFlight && tile > 0) Release(tile - 1);
  }

  __device__ void Run(float* c) {
    if (index == 1) PassTurn();
    Fragments even;
    Fragments odd;
    if (bug == GemmBug::kFragmentsLoadedInFlight) {
#pragma unroll 1
      for (int tile = 0; tile < tiles; ++tile) Multiply(tile, even);
      return;
    }
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile += 2) {
      Multiply(tile, even);
      Multiply(tile + 1, odd);
    }
    if (bug != GemmBug::kSumsReadInFlight) WaitForProducts<0>();
    Pin(sums);
    StoreSums(sums, c);
  }

  Handover handover;
  GemmBug bug;
  int index;
  const uint16_t* a;
  int tiles;
  Ring& ring;
  float sums[kGemmColumns / 2] = {};
};

}  // namespace

__global__ void __launch_bounds__(kGemmThreads, 1)
    WarpgroupGemm(Handover handover, GemmBug bug, const uint16_t* a,
                  const uint16_t* b, int tiles, float* c) {
  extern __shared__ __align__(1024) char shared[];
  Ring& ring =
      *reinterpret_cast<Ring*>(&shared[kGemmSharedBytes - sizeof(Ring)]);
  if (threadIdx.x == 0) Initialise(handover, bug, ring);
  if (bug != GemmBug::kNoBarrierAfterInit) __syncthreads();
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    Produce(handover, bug, b, tiles, ring);
  } else {
    if (bug == GemmBug::kTooManyRegisters) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    }
    const int index = threadIdx.x / 128 - 1;
    const int row = blockIdx.x * kGemmBlockRows + 64 * index;
    Consumer{handover, bug, index, a + row * tiles * kGemmTileDepth,
             tiles,    ring}
        .Run(c + row * kGemmColumns);
  }
}

}  // namespace quire::emulator
