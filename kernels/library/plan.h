#ifndef QUIRE_KERNELS_LIBRARY_PLAN_H_
#define QUIRE_KERNELS_LIBRARY_PLAN_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "kernels/library/context.h"
#include "kernels/library/device_copy.h"
#include "kernels/library/host_batch.h"

namespace quire::kernels::library {

// A batch on a context's device, over which attention can be run many times.
class Plan {
 public:
  // `context` must outlive the plan. Hold its mutex to construct or destroy a
  // plan; the other methods lock it themselves.
  explicit Plan(Context& context)
      : context_(context), words_(context.backend()) {}
  ~Plan() { context_.Synchronize(); }

  absl::Status Set(const QuireBatch* given);
  absl::Status Run(const QuireRun& run);

 private:
  Context& context_;
  DeviceCopy words_ ABSL_GUARDED_BY(context_.mutex());
  std::optional<HostBatch> batch_ ABSL_GUARDED_BY(context_.mutex());
  uint64_t batch_id_ ABSL_GUARDED_BY(context_.mutex()) = 0;
  // The params that the batch determines.
  AttentionParams params_ ABSL_GUARDED_BY(context_.mutex());
};

}  // namespace quire::kernels::library

#endif  // QUIRE_KERNELS_LIBRARY_PLAN_H_
