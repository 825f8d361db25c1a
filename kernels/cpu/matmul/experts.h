#ifndef QUIRE_KERNELS_CPU_MATMUL_EXPERTS_H_
#define QUIRE_KERNELS_CPU_MATMUL_EXPERTS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace quire::kernels {

// Runs each chosen expert once, as an ordinary MLP over its tokens' rows, on
// the back end's own products. Experts take turns by index, which is thus the
// order in which a token's results are summed, whatever the batch.
class CpuExperts {
 public:
  // Both must outlive it.
  CpuExperts(Backend& backend, ThreadPool& pool)
      : backend_(backend), pool_(pool) {}

  absl::Status Reserve(const OperandLimits& limits);

  void Run(const ExpertsParams& params);

 private:
  // A token that chose some expert.
  struct Member {
    int32_t token = 0;
    float weight = 0;
  };

  void SortByExpert(const ExpertsParams& params);
  void RunExpert(const ExpertsParams& params, int expert,
                 std::span<const Member> members);

  Backend& backend_;
  ThreadPool& pool_;
  std::vector<Member> members_;  // By expert, and then by token.
  std::vector<int32_t> ends_;    // Of each expert's members.
  // For one expert at a time, so that they stay in the cache.
  Buffer rows_;  // Its inputs, and later its results.
  Buffer gate_up_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_EXPERTS_H_
