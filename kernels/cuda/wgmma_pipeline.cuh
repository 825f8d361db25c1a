// A warp-specialised block of three warpgroups. The last, the producer, copies
// tiles into a ring of shared-memory stages; the other two consume them.

#ifndef QUIRE_KERNELS_CUDA_WGMMA_PIPELINE_CUH_
#define QUIRE_KERNELS_CUDA_WGMMA_PIPELINE_CUH_

#include <cstdint>

#include "kernels/cuda/wgmma.cuh"

namespace quire::kernels::cuda {

inline constexpr int kConsumerThreads = 2 * kWarpgroupSize;
inline constexpr int kPipelineThreads = kConsumerThreads + kWarpgroupSize;

// PTX's mbarrier: arriving does not block, and phases alternate in parity.
class Mbarrier {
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

  // Waits for the phase with this parity to end. On a new barrier, parity 1 has
  // already ended.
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

template <int kStageCount, int kStageBytes>
struct StageRing {
  static constexpr int kStages = kStageCount;
  static_assert(kStageBytes % kWgmmaTileAlignment == 0);

  // A position in the ring. Each thread keeps its own.
  struct Cursor {
    __device__ int Advance() {
      const int left = stage;
      if (++stage == kStages) *this = {0, phase ^ 1};
      return left;
    }

    int stage = 0;
    int phase = 0;
  };

  __device__ uint32_t Address(int stage) const {
    return SharedAddress(stages[stage]);
  }

  char stages[kStages][kStageBytes];
  Mbarrier full[kStages];
  Mbarrier empty[kStages];
};

// A producer thread's side of a ring.
template <typename Ring>
class RingWriter {
 public:
  __device__ explicit RingWriter(Ring& ring) : ring_(ring) {}

  // Waits for the next stage to be free, and returns it.
  __device__ int NextEmpty() {
    ring_.empty[cursor_.stage].Wait(cursor_.phase ^ 1);
    return cursor_.Advance();
  }

  // Commits the copies into `stage`. Then waits for the previous stage's
  // copies, calls `finish(previous stage)`, and hands that stage to the
  // consumers.
  template <typename Finish>
  __device__ void Commit(int stage, Finish finish) {
    CommitCopies();
    if (pending_ != kNoStage) {
      WaitForCopies<1>();
      finish(pending_);
      PublishToWgmma();
      ring_.full[pending_].Arrive();
    }
    pending_ = stage;
  }
  __device__ void Commit(int stage) {
    Commit(stage, [](int) {});
  }

  // Hands over the last stage.
  __device__ void Flush() { Commit(kNoStage); }

 private:
  static constexpr int kNoStage = -1;

  Ring& ring_;
  typename Ring::Cursor cursor_;
  int pending_ = kNoStage;
};

// A consumer thread's side. Every consumer warp must release every stage.
template <typename Ring>
class RingReader {
 public:
  __device__ explicit RingReader(Ring& ring) : ring_(ring) {}

  // Waits for the next stage to be handed over, and returns it.
  __device__ int NextFull() {
    ring_.full[cursor_.stage].Wait(cursor_.phase);
    return cursor_.Advance();
  }

  __device__ void Release(int stage) {
    __syncwarp();
    if (threadIdx.x % kWarpSize == 0) ring_.empty[stage].Arrive();
  }

 private:
  Ring& ring_;
  typename Ring::Cursor cursor_;
};

// The body of a kernel with __launch_bounds__(kPipelineThreads, 1). Threads
// start with equal registers, and the producer gives its spare ones away.
template <int kProducerRegisters, typename Ring, typename Produce,
          typename Consume>
__device__ __forceinline__ void RunPipeline(Ring& ring, Produce produce,
                                            Consume consume) {
  constexpr int kAtLaunch = 168;
  constexpr int kConsumerRegisters = (3 * kAtLaunch - kProducerRegisters) / 2;
  if (threadIdx.x == 0) {
    for (Mbarrier& full : ring.full) full.Init(kWarpgroupSize);
    for (Mbarrier& empty : ring.empty) empty.Init(kConsumerThreads / kWarpSize);
  }
  FollowPreviousKernel();
  __syncthreads();
  // The shuffle shows the compiler that the branch is warp-uniform.
  if (__shfl_sync(kAllLanes, threadIdx.x, 0) >= kConsumerThreads) {
    asm volatile(
        "setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
    produce();
  } else {
    asm volatile(
        "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
    consume();
  }
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_WGMMA_PIPELINE_CUH_
