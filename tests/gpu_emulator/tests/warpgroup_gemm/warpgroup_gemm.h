// A warp-specialised matrix product, in which bugs can be planted. One
// warpgroup copies tiles of B into a ring of stages. Two others take turns to
// multiply them, each with two wgmma groups in flight.

#ifndef QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_WARPGROUP_GEMM_H_
#define QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_WARPGROUP_GEMM_H_

#include <cuda_runtime.h>

#include <cstdint>

namespace quire::emulator {

inline constexpr int kGemmBlockRows = 128;
inline constexpr int kGemmColumns = 128;
inline constexpr int kGemmTileDepth = 64;
inline constexpr int kGemmThreads = 384;
// The most that a block can have. The stages lie at its end.
inline constexpr int kGemmSharedBytes = 227 * 1024;

// How the producer hands a stage to the consumers.
enum class Handover {
  kThreadsArrive,   // Each waits for its copies, and has the proxy fence.
  kWarpsArrive,     // The same, but one lane arrives for its warp.
  kConsumersFence,  // Each thread arrives, and the consumers have the fence.
};

enum class GemmBug {
  kNone,
  kNoBarrierAfterInit,
  kNoWaitForFullStage,
  kNoWaitForEmptyStage,
  kWrongFirstParity,
  kTooFewArrivalsExpected,
  kTooManyArrivalsExpected,
  kArrivalBeforeCopiesLand,
  kNoSyncwarpBeforeArrival,
  kNoProxyFence,
  kProxyFenceBeforeCopiesLand,
  kProxyFenceBeforeWait,
  kStageReleasedInFlight,
  kOneWarpReleases,
  kNoFirstWgmmaFence,
  kNoLaterWgmmaFence,
  kFragmentsLoadedInFlight,
  kSumsReadInFlight,
  kNoCommit,
  kTooManyRegisters,
};

// C = A B, with kGemmBlockRows rows for each block. A and B are bf16, and k is
// their contiguous dimension. `tiles` must be even.
__global__ void WarpgroupGemm(Handover handover, GemmBug bug, const uint16_t* a,
                              const uint16_t* b, int tiles, float* c);

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_TESTS_WARPGROUP_GEMM_WARPGROUP_GEMM_H_
