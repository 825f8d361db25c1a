// Tensors that a checkpoint has beyond those that its config.json implies.

#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_EXTRA_TENSORS_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_EXTRA_TENSORS_H_

#include <string>

#include "absl/status/status.h"
#include "worker/model/checkpoint/safetensors_header.h"
#include "worker/model/model_config.h"

namespace quire::worker {

// Refuses a checkpoint that was saved with an adapter's layers still in it.
absl::Status CheckNoAdapterTensors(const TensorMap& tensors);

// Whether the model's output is the same without this extra tensor, given by
// its canonical `name`. A tensor outside the model, such as a value head, can
// be skipped. A tensor inside the model's own modules usually cannot: it may be
// a bias, a quantisation scale or one more layer.
bool IsSafeToSkip(const std::string& name, const Tensor& tensor,
                  const WeightNames& names);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_EXTRA_TENSORS_H_
