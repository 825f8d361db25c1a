// The set-up messages of worker.proto, which explains them, as plain types.

#ifndef QUIRE_WORKER_RUNTIME_MESSAGES_H_
#define QUIRE_WORKER_RUNTIME_MESSAGES_H_

#include <cstdint>
#include <string>

#include "common/hub/model_version.h"
#include "common/step/limits.h"

namespace quire::worker {

struct Join {
  int32_t rank = 0;
  uint64_t identity = 0;
};

struct Welcome {
  int32_t num_ranks = 0;
  StepLimits limits;
  double step_timeout_seconds = 0;
  double silence_seconds = 0;
  ModelVersion model;
  std::string weights_hash;

  bool operator==(const Welcome&) const = default;
};

struct Loaded {
  StepLimits limits;
  std::string number_types;
  std::string device_kind;
  std::string weights_hash;
  std::string device;
  int64_t weight_bytes = 0;
  int64_t kv_bytes_per_block = 0;
  int64_t kv_bytes_limit = 0;
  int64_t kv_bytes_default = 0;
  int64_t free_memory_bytes = 0;
};

struct StartEpoch {
  uint64_t epoch = 0;
  int32_t num_blocks = 0;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_MESSAGES_H_
