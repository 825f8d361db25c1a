// The names that tools give a model's tensors, and their canonical forms.

#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_TENSOR_NAMES_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_TENSOR_NAMES_H_

#include <span>
#include <string>

#include "worker/model/checkpoint/safetensors_header.h"
#include "worker/model/model_config.h"

namespace quire::worker {

// Renames the tensors of a model that was saved inside a wrapper: that of
// torch.compile, FSDP, activation checkpointing, DDP, DeepSpeed, PEFT or TRL.
// A tensor keeps its name if the plain one is taken.
void RemoveWrapperNames(TensorMap& tensors);

// Returns `stored`, with `names.prefix` or `names.head` in place of another
// spelling.
std::string CanonicalName(const std::string& stored, const WeightNames& names);

// Formats a short list of `names` for a log line. Of names that differ only in
// their numbers, only the first is shown.
std::string ListTensorNames(std::span<const std::string> names);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_TENSOR_NAMES_H_
