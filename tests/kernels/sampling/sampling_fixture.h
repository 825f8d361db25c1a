#ifndef QUIRE_TESTS_KERNELS_SAMPLING_SAMPLING_FIXTURE_H_
#define QUIRE_TESTS_KERNELS_SAMPLING_SAMPLING_FIXTURE_H_

#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include "tests/support/backend_test.h"

namespace quire::kernels {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A row of logits and what to do with it, in host memory.
struct Job {
  std::vector<float> logits;
  SamplingKnobs knobs;
  std::vector<TokenId> prompt = {0};
  std::vector<TokenId> output;
  std::vector<LogitBias> biases;
  std::vector<TokenId> banned;
  std::vector<uint32_t> mask;  // Empty for none.
  int32_t top_logprobs = kNoLogprobs;
  bool score_only = false;  // Scores the last token of the history.
};

struct Outcome {
  TokenId token = 0;
  SampleReport report;
};

// Runs each test on the reference and on every other back end.
class SamplingTest : public BackendTest {
 protected:
  // As one batch. The rows must be of one width.
  std::vector<Outcome> Sample(const std::vector<Job>& jobs);
  std::vector<Outcome> SampleOnReference(const std::vector<Job>& jobs);
  Outcome SampleAlone(const Job& job) { return Sample({job})[0]; }

  // The tokens from `count` copies of `job`, each changed by `vary(i, row)`.
  std::vector<TokenId> Draw(const Job& job, int count,
                            const std::function<void(int, SampleRow&)>& vary);
  // With the seeds 0 to `count` - 1.
  std::vector<TokenId> DrawSeeds(const Job& job, int count);

 private:
  void PrepareDevice(int32_t vocab_size);
  SampleRow UploadRow(const Job& job);
  std::vector<Outcome> RunJobs(const std::vector<Job>& jobs);
  std::vector<Outcome> RunRows(
      const std::vector<SampleRow>& rows,
      const std::vector<const std::vector<float>*>& logits);

  std::unique_ptr<TestDevice> device_;
  int32_t vocab_size_ = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_TESTS_KERNELS_SAMPLING_SAMPLING_FIXTURE_H_
