#ifndef QUIRE_KERNELS_CPU_ROW_KERNELS_H_
#define QUIRE_KERNELS_CPU_ROW_KERNELS_H_

#include "kernels/attention_params.h"
#include "kernels/cpu/simd_target.h"
#include "kernels/layer_params.h"

namespace quire::kernels {

// The operations that treat tokens independently. A call handles one row.
struct RowKernels {
  void (*add_norm)(const AddNormParams& params, int row);
  void (*rope_store)(const RopeStoreParams& params, int row);
  void (*append_kv)(const AppendKvParams& params, int row);
  void (*activation)(const ActivationParams& params, int row);
  void (*latent_store)(const LatentStoreParams& params, int row);
  void (*soft_cap)(const SoftCapParams& params, int row);
};

RowKernels RowKernelsFor(SimdTarget target);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ROW_KERNELS_H_
