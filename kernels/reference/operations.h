// The reference back end's larger operations, which have a file each.

#ifndef QUIRE_KERNELS_REFERENCE_OPERATIONS_H_
#define QUIRE_KERNELS_REFERENCE_OPERATIONS_H_

#include "kernels/attention_params.h"
#include "kernels/backend.h"
#include "kernels/layer_params.h"
#include "kernels/sample_params.h"

namespace quire::kernels {

// These take caches in KvOrder::kStrided only.
void ReferenceRopeStore(const RopeStoreParams& params);
void ReferenceLatentStore(const LatentStoreParams& params);
void ReferenceAppendKv(const AppendKvParams& params);
void ReferenceAttention(const AttentionParams& params);

void ReferenceRoute(const RouteParams& params);

// Runs one token and one expert at a time, using `reference`'s operations.
void ReferenceExperts(const ExpertsParams& params, Backend& reference);

void ReferenceSample(const SampleParams& params);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_REFERENCE_OPERATIONS_H_
