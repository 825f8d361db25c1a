#include "tests/kernels/sampling/sampling_fixture.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace quire::kernels {
namespace {

constexpr int kRowsInABatch = 1000;

template <typename T>
const T* PutIfAny(TestDevice& device, const std::vector<T>& values) {
  return values.empty() ? nullptr : device.Put(values);
}

// CUDA's kinds differ only in their activations, which sampling never sees.
std::vector<BackendKind> Samplers() {
  std::vector<BackendKind> kinds = BackendsUnderTest();
  if (kinds.front().is_cuda) kinds.resize(1);
  return kinds;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Backends, SamplingTest, testing::ValuesIn(Samplers()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Oracle, SamplingTest, testing::Values(ReferenceKind()),
                         testing::PrintToStringParamName());

void SamplingTest::PrepareDevice(int32_t vocab_size) {
  // Keeping the device for as long as possible lets stale scratch memory show.
  if (vocab_size == vocab_size_) return;
  vocab_size_ = vocab_size;
  device_ = std::make_unique<TestDevice>(GetParam(), std::nullopt,
                                         /*threads=*/2, vocab_size);
}

SampleRow SamplingTest::UploadRow(const Job& job) {
  std::vector<TokenId> history = job.prompt;
  history.insert(history.end(), job.output.begin(), job.output.end());
  return {.knobs = job.knobs,
          .history = PutIfAny(*device_, history),
          .length = static_cast<int32_t>(history.size()) - job.score_only,
          .prompt_length = static_cast<int32_t>(job.prompt.size()),
          .score_only = job.score_only,
          .top_logprobs = job.top_logprobs,
          .biases = PutIfAny(*device_, job.biases),
          .num_biases = static_cast<int32_t>(job.biases.size()),
          .banned = PutIfAny(*device_, job.banned),
          .num_banned = static_cast<int32_t>(job.banned.size()),
          .mask = PutIfAny(*device_, job.mask)};
}

std::vector<Outcome> SamplingTest::RunRows(
    const std::vector<SampleRow>& rows,
    const std::vector<const std::vector<float>*>& logits) {
  const auto count = static_cast<int32_t>(rows.size());
  // A NaN after each row misaligns the next, and catches reading too far.
  std::vector<float> matrix;
  matrix.reserve(int64_t{count} * (vocab_size_ + 1));
  for (const std::vector<float>* row : logits) {
    matrix.insert(matrix.end(), row->begin(), row->end());
    matrix.push_back(NAN);
  }
  const SampleReport stale = {.finite = false, .num_top = 3};
  const SampleParams params = {
      .logits = {device_->Put(matrix), DType::kF32, count, vocab_size_,
                 vocab_size_ + 1},
      .rows = device_->Put(rows),
      .tokens = device_->Put(std::vector<TokenId>(count, -1)),
      .reports = device_->Put(std::vector(count, stale))};
  (*device_)->Sample(params);

  const std::vector<TokenId> tokens = device_->Get(params.tokens, count);
  const std::vector<SampleReport> reports = device_->Get(params.reports, count);
  std::vector<Outcome> outcomes(count);
  for (int i = 0; i < count; ++i) outcomes[i] = {tokens[i], reports[i]};
  return outcomes;
}

std::vector<Outcome> SamplingTest::Sample(const std::vector<Job>& jobs) {
  PrepareDevice(jobs[0].logits.size());
  return RunJobs(jobs);
}

std::vector<Outcome> SamplingTest::SampleOnReference(
    const std::vector<Job>& jobs) {
  PrepareDevice(jobs[0].logits.size());
  auto under_test =
      std::exchange(device_, std::make_unique<TestDevice>(ReferenceKind()));
  std::vector<Outcome> outcomes = RunJobs(jobs);
  device_ = std::move(under_test);
  return outcomes;
}

std::vector<Outcome> SamplingTest::RunJobs(const std::vector<Job>& jobs) {
  std::vector<SampleRow> rows;
  std::vector<const std::vector<float>*> logits;
  for (const Job& job : jobs) {
    rows.push_back(UploadRow(job));
    logits.push_back(&job.logits);
  }
  return RunRows(rows, logits);
}

std::vector<TokenId> SamplingTest::Draw(
    const Job& job, int count,
    const std::function<void(int, SampleRow&)>& vary) {
  PrepareDevice(job.logits.size());
  const SampleRow row = UploadRow(job);
  std::vector<TokenId> tokens;
  for (int first = 0; first < count; first += kRowsInABatch) {
    const int size = std::min(kRowsInABatch, count - first);
    std::vector<SampleRow> rows(size, row);
    for (int i = 0; i < size; ++i) vary(first + i, rows[i]);
    for (const Outcome& outcome :
         RunRows(rows, std::vector(size, &job.logits))) {
      EXPECT_TRUE(outcome.report.finite);
      tokens.push_back(outcome.token);
    }
  }
  return tokens;
}

std::vector<TokenId> SamplingTest::DrawSeeds(const Job& job, int count) {
  return Draw(job, count, [](int i, SampleRow& row) { row.knobs.seed = i; });
}

}  // namespace quire::kernels
