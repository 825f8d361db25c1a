#include <vector>

#include "tests/gpu_check/bench/operands.h"
#include "tests/gpu_check/bench/operations.h"

namespace quire::gpu_check {

// CUDA's sampler leaves its logits as they are, so every launch sees the same.
absl::StatusOr<std::string> TimeSampler(kernels::Backend& backend,
                                        const Timing& timing,
                                        const Command& command) {
  enum { kCalls, kRows, kVocab, kTopP, kTemperature, kTopK, kLogprobs };
  if (command[kTopP] > 100 || command[kLogprobs] > kMaxTopLogprobs) {
    return InvalidArgument("TOP_P <= 100, and LOGPROBS <= {}", kMaxTopLogprobs);
  }
  const int count = command[kRows];
  QUIRE_RETURN_IF_ERROR(
      backend.Reserve({.vocab_size = command[kVocab], .sample_rows = count}));
  std::vector<kernels::SampleRow> rows(count);
  for (int i = 0; i < count; ++i) {
    rows[i] = {.knobs = {.temperature = command[kTemperature] / 100.0F,
                         .top_k = command[kTopK],
                         .top_p = command[kTopP] / 100.0F,
                         .choice_index = i},
               .top_logprobs =
                   command[kLogprobs] > 0 ? command[kLogprobs] : kNoLogprobs};
  }
  Operands operands(backend);
  QUIRE_ASSIGN_OR_RETURN(const kernels::SampleRow* const device_rows,
                         operands.Put(rows));
  QUIRE_ASSIGN_OR_RETURN(
      const kernels::MatrixView logits,
      operands.RandomMatrix(command[kCalls] * count, command[kVocab],
                            kernels::DType::kF32));
  QUIRE_ASSIGN_OR_RETURN(void* const tokens,
                         operands.Allocate(count * sizeof(TokenId)));
  QUIRE_ASSIGN_OR_RETURN(
      void* const reports,
      operands.Allocate(count * sizeof(kernels::SampleReport)));
  return AsJson(TimeAsGraph(backend, timing, command[kCalls], [&](int i) {
    backend.Sample({.logits = logits.Rows(i * count, count),
                    .rows = device_rows,
                    .tokens = static_cast<TokenId*>(tokens),
                    .reports = static_cast<kernels::SampleReport*>(reports)});
  }));
}

}  // namespace quire::gpu_check
