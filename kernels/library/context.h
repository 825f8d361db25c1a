#ifndef QUIRE_KERNELS_LIBRARY_CONTEXT_H_
#define QUIRE_KERNELS_LIBRARY_CONTEXT_H_

#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "kernels/backend.h"
#include "kernels/library/device_copy.h"
#include "kernels/library/quire_attention.h"

namespace quire::kernels::library {

// A back end, and the scratch memory that its plans share. Thread-safe: mutex()
// guards both the context and its plans.
class Context {
 public:
  static absl::StatusOr<std::shared_ptr<Context>> Create(
      const QuireContextOptions& options);

  explicit Context(std::unique_ptr<Backend> backend)
      : backend_(std::move(backend)), slots_(*backend_) {}
  ~Context() { Synchronize(); }

  Mutex& mutex() ABSL_LOCK_RETURNED(mutex_) { return mutex_; }
  Backend& backend() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return *backend_; }

  // Waits for queued work, so that memory can be freed. Keeps any failure.
  void Synchronize() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    failure_.Update(backend_->Wait());
  }
  absl::Status Wait() ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    Synchronize();
    return std::exchange(failure_, absl::OkStatus());
  }

  absl::Status Append(const QuireAppend& append) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Merge(const QuireMerge& merge) ABSL_LOCKS_EXCLUDED(mutex_);

  // Returns an id that no other batch of this context has.
  uint64_t NewBatchId() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return ++last_batch_id_;
  }
  // Reserves memory and plans for a batch, unless it was the last one prepared.
  absl::Status Prepare(uint64_t batch_id, const OperandLimits& sizes,
                       const AttentionParams& params)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

 private:
  absl::Status Reserve(const OperandLimits& sizes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  const std::unique_ptr<Backend> backend_ ABSL_PT_GUARDED_BY(mutex_);
  DeviceCopy slots_ ABSL_GUARDED_BY(mutex_);
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  OperandLimits reserved_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_batch_id_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t prepared_batch_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace quire::kernels::library

#endif  // QUIRE_KERNELS_LIBRARY_CONTEXT_H_
