#ifndef QUIRE_WORKER_RUNTIME_RESULT_BUILDER_H_
#define QUIRE_WORKER_RUNTIME_RESULT_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/step/plan.h"
#include "kernels/sample_params.h"
#include "worker/runtime/slot_table.h"
#include "worker/runtime/step_batch.h"

namespace quire::worker {

// What sampling leaves for a step's outputs, in one piece of memory, so that
// one download fetches it.
struct SampledOutputs {
  static int64_t Bytes(int64_t count) {
    return count * (sizeof(TokenId) + sizeof(kernels::SampleReport));
  }
  static SampledOutputs At(std::byte* memory, int32_t count);

  TokenId* tokens = nullptr;
  kernels::SampleReport* reports = nullptr;
};

// Returns why a sequence whose logits are not finite fails, with the flags to
// change.
std::string NotFiniteError(kernels::DType product, kernels::DType kv);

// Turns a step's outputs into its slots' results. It notes which slot owns
// which outputs at launch, because the slots have moved on when the outputs
// arrive.
class ResultBuilder {
 public:
  // `slots` must have begun the plan.
  void Expect(const StepPlan& plan, const SlotTable& slots);

  // `outputs` are in host memory.
  std::vector<SlotResult> Read(const SampledOutputs& outputs,
                               std::string_view not_finite_error) const;

 private:
  struct Owner {
    // `reports` are the chunk's; `token` is that of the last of them.
    SlotResult ResultOf(const kernels::SampleReport* reports, TokenId token,
                        std::string_view not_finite_error) const;

    SlotId slot = 0;
    uint32_t generation = 0;
    int32_t first_position = 0;
    bool wants_logprobs = false;
    ChunkOutputs outputs;
  };

  std::vector<Owner> owners_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_RESULT_BUILDER_H_
