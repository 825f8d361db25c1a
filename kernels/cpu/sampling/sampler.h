#ifndef QUIRE_KERNELS_CPU_SAMPLING_SAMPLER_H_
#define QUIRE_KERNELS_CPU_SAMPLING_SAMPLER_H_

#include <memory>

#include "kernels/cpu/simd_target.h"
#include "kernels/sample_params.h"

namespace quire::kernels {

// Samples rows of logits on one thread, with scratch memory of its own.
class CpuSampler {
 public:
  // Returns a sampler for rows of at most `vocab_size` logits.
  static std::unique_ptr<CpuSampler> Create(SimdTarget target, int vocab_size);

  virtual ~CpuSampler() = default;

  virtual void Sample(const SampleParams& params, int row) = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_SAMPLING_SAMPLER_H_
