// A ring of buffers in shared memory, by which some warps of a block hand tiles
// to others.

#ifndef QUIRE_KERNELS_CUDA_STAGE_RING_CUH_
#define QUIRE_KERNELS_CUDA_STAGE_RING_CUH_

#include <cstdint>

#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

// A barrier whose arrivals do not wait. Its phases are even and odd by turns.
class PhaseBarrier {
 public:
  __device__ void Init(int arrivals) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(SharedAddress(&state_)),
        "r"(arrivals)
        : "memory");
  }

  __device__ void Arrive() {
    asm volatile(
        "mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(SharedAddress(&state_))
        : "memory");
  }

  // Waits for the phase of this parity to end. An odd one ended before the
  // first.
  __device__ void Wait(int parity) {
    uint32_t ended;
    do {
      asm volatile(
          "{ .reg .pred ended;\n"
          "mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;\n"
          "selp.b32 %0, 1, 0, ended; }"
          : "=r"(ended)
          : "r"(SharedAddress(&state_)), "r"(parity)
          : "memory");
    } while (ended == 0);
  }

 private:
  uint64_t state_;
};

template <int kStages, int kStageBytes>
struct StageRing {
  // A place in the order of tiles. Each side keeps its own.
  struct Cursor {
    __device__ int Advance() {
      const int left = stage;
      if (++stage == kStages) *this = {0, lap ^ 1};
      return left;
    }

    int stage = 0;
    int lap = 0;
  };

  // By one thread, before the block's barrier.
  __device__ void Init(int producer_arrivals, int consumer_arrivals) {
    for (PhaseBarrier& barrier : full) barrier.Init(producer_arrivals);
    for (PhaseBarrier& barrier : empty) barrier.Init(consumer_arrivals);
  }

  // Each waits for the next stage, and returns it.

  __device__ int NextEmpty(Cursor& cursor) {
    empty[cursor.stage].Wait(cursor.lap ^ 1);
    return cursor.Advance();
  }
  __device__ int NextFull(Cursor& cursor) {
    full[cursor.stage].Wait(cursor.lap);
    return cursor.Advance();
  }

  char stages[kStages][kStageBytes];
  PhaseBarrier full[kStages];
  PhaseBarrier empty[kStages];
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_STAGE_RING_CUH_
