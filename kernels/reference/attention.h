#ifndef QUIRE_KERNELS_REFERENCE_ATTENTION_H_
#define QUIRE_KERNELS_REFERENCE_ATTENTION_H_

#include "kernels/attention_params.h"
#include "kernels/layer_params.h"

namespace quire::kernels {

// These take caches in KvOrder::kStrided only.
void ReferenceRopeStore(const RopeStoreParams& params);
void ReferenceLatentStore(const LatentStoreParams& params);
void ReferenceAppendKv(const AppendKvParams& params);
void ReferenceAttention(const AttentionParams& params);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_REFERENCE_ATTENTION_H_
