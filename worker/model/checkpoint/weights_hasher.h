#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_WEIGHTS_HASHER_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_WEIGHTS_HASHER_H_

#include <map>
#include <span>
#include <string>

#include "kernels/cpu/thread_pool.h"
#include "worker/model/checkpoint/checkpoint.h"

namespace quire::worker {

// Hashes the name, type, shape and bytes of every tensor of a checkpoint. The
// result is the same however the tensors are spread over files.
//
// A rank hashes whole tensors, and not just its share: ranks whose hashes had
// no bytes in common could not tell that they hold parts of different models.
class WeightsHasher {
 public:
  // `checkpoint` must outlive the hasher.
  WeightsHasher(const Checkpoint& checkpoint, int threads);

  // Hashes the named tensors, skipping any already hashed. Call this just
  // before packing them, so that their bytes are read from memory only once.
  void Add(std::span<const std::string> names);

  // Hashes the remaining tensors, and returns one ContentHash for all of them.
  std::string Finish();

 private:
  struct Hashes {
    bool done = false;
    std::string piece_hashes;  // The pieces' hashes, concatenated.
  };

  const Checkpoint& checkpoint_;
  kernels::ThreadPool pool_;
  std::map<std::string, Hashes> hashes_;  // By tensor.
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_WEIGHTS_HASHER_H_
