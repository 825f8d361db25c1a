// A block of three warpgroups. The last, the producer, copies tiles into a ring
// of stages in shared memory, and the other two consume them with wgmma.

#ifndef QUIRE_KERNELS_CUDA_WGMMA_PIPELINE_CUH_
#define QUIRE_KERNELS_CUDA_WGMMA_PIPELINE_CUH_

#include <cstdint>

#include "kernels/cuda/wgmma.cuh"

namespace quire::kernels::cuda {

inline constexpr int kConsumerThreads = 2 * kWarpgroupSize;
inline constexpr int kPipelineThreads = kConsumerThreads + kWarpgroupSize;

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

template <int kStageCount, int kStageBytes>
struct StageRing {
  static constexpr int kStages = kStageCount;
  static_assert(kStageBytes % kWgmmaTileAlignment == 0);

  // A place in the order of tiles. Each thread keeps its own.
  struct Cursor {
    __device__ int Advance() {
      const int left = stage;
      if (++stage == kStages) *this = {0, lap ^ 1};
      return left;
    }

    int stage = 0;
    int lap = 0;
  };

  __device__ uint32_t Address(int stage) const {
    return SharedAddress(stages[stage]);
  }

  char stages[kStages][kStageBytes];
  PhaseBarrier full[kStages];
  PhaseBarrier empty[kStages];
};

// A producing thread's end of a ring.
template <typename Ring>
class RingWriter {
 public:
  __device__ explicit RingWriter(Ring& ring) : ring_(ring) {}

  // Waits for the next stage to be free, and returns it.
  __device__ int NextEmpty() {
    ring_.empty[cursor_.stage].Wait(cursor_.lap ^ 1);
    return cursor_.Advance();
  }

  // Ends the copies to `stage`, and hands over the stage before it, once that
  // has landed and `finish(its number)` has run.
  template <typename Finish>
  __device__ void Commit(int stage, Finish finish) {
    CommitCopies();
    if (landing_ != kNoStage) {
      WaitForCopies<1>();
      finish(landing_);
      PublishToWgmma();
      ring_.full[landing_].Arrive();
    }
    landing_ = stage;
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
  int landing_ = kNoStage;
};

// A consuming thread's end. Every consuming warp passes through every stage.
template <typename Ring>
class RingReader {
 public:
  __device__ explicit RingReader(Ring& ring) : ring_(ring) {}

  // Waits for the next stage to be handed over, and returns it.
  __device__ int NextFull() {
    ring_.full[cursor_.stage].Wait(cursor_.lap);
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

// The body of a kernel with __launch_bounds__(kPipelineThreads, 1). Its threads
// start with equal registers, and the producer gives up those it does not need.
template <int kProducerRegisters, typename Ring, typename Produce,
          typename Consume>
__device__ __forceinline__ void RunPipeline(Ring& ring, Produce produce,
                                            Consume consume) {
  constexpr int kAtLaunch = 168;
  constexpr int kConsumerRegisters = (3 * kAtLaunch - kProducerRegisters) / 2;
  if (threadIdx.x == 0) {
    for (PhaseBarrier& full : ring.full) full.Init(kWarpgroupSize);
    for (PhaseBarrier& empty : ring.empty)
      empty.Init(kConsumerThreads / kWarpSize);
  }
  FollowPreviousKernel();
  __syncthreads();
  // The shuffle shows the compiler that a warp takes one branch.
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
