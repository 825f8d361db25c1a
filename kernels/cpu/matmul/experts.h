#ifndef QUIRE_KERNELS_CPU_MATMUL_EXPERTS_H_
#define QUIRE_KERNELS_CPU_MATMUL_EXPERTS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace quire::kernels {

// Runs each chosen expert once, as an ordinary MLP over its tokens' rows, using
// the back end's own operations. Experts run in order of index, so a token's
// results are summed in the same order in any batch.
class CpuExperts {
 public:
  // `backend` and `pool` must outlive this object.
  CpuExperts(Backend& backend, ThreadPool& pool)
      : backend_(backend), pool_(pool) {}

  absl::Status Reserve(const OperandLimits& limits);

  void Run(const ExpertsParams& params);

 private:
  // A token that was routed to an expert, with its routing weight.
  struct Assignment {
    int32_t token = 0;
    float weight = 0;
  };

  void SortByExpert(const ExpertsParams& params);
  void RunExpert(const ExpertsParams& params, int expert,
                 std::span<const Assignment> assignments);

  Backend& backend_;
  ThreadPool& pool_;
  std::vector<Assignment> assignments_;  // Sorted by expert, then token.
  std::vector<int32_t> ends_;            // Where each expert's range ends.
  // These hold one expert's data at a time, so that it stays in the cache.
  Buffer rows_;  // The expert's inputs, and later its results.
  Buffer gate_up_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_EXPERTS_H_
