// What the forward pass works on: a model, its caches and a step's batch.

#ifndef QUIRE_WORKER_MODEL_FORWARD_DECODER_INPUTS_H_
#define QUIRE_WORKER_MODEL_FORWARD_DECODER_INPUTS_H_

#include <cstdint>
#include <vector>

#include "kernels/attention_params.h"
#include "worker/model/model_config.h"
#include "worker/model/shard_plan.h"
#include "worker/model/weights.h"

namespace quire::worker {

// One rank's share of a loaded model.
struct Model {
  ModelConfig config;
  Shard shard;
  Weights weights;
};

// Where a layer keeps its K and V.
struct LayerCache {
  kernels::KvCacheView view;
  int32_t group = 0;  // Whose block tables it uses.
  bool first_of_group = false;
  uint64_t* saturated = nullptr;  // As in kernels::RopeStoreParams.
};

// What the layers of one group need to find a step's K and V.
struct GroupInputs {
  const int64_t* cache_slots = nullptr;  // [num_tokens]
  kernels::AttentionBatch batch;
};

// One step's ragged batch. The arrays are in back-end memory.
struct DecoderInputs {
  int32_t num_tokens = 0;
  const int32_t* token_ids = nullptr;  // [num_tokens]
  const int32_t* positions = nullptr;  // [num_tokens]
  // [num_tokens]: 1 for LongRoPE's long factors, else 0.
  const int32_t* rope_sets = nullptr;
  std::vector<GroupInputs> groups;
  // The rows whose logits are wanted, in ascending order. There may be none.
  int32_t num_outputs = 0;
  const int32_t* output_rows = nullptr;  // [num_outputs]
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_FORWARD_DECODER_INPUTS_H_
