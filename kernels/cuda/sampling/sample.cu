// One block samples one row, from its logprobs to its draw, in one launch.
// Every filter is reduced to a Cutoff.

#include <algorithm>
#include <bit>
#include <numbers>

#include "kernels/cuda/operations.h"
#include "kernels/cuda/sampling/logit_row.cuh"
#include "kernels/sample_rules.h"

namespace quire::kernels::cuda {
namespace {

// A full block fills a multiprocessor, and each needs a row of the workspace.
constexpr int kMaxBlocks = 128;

struct SampleArguments {
  SampleParams params;
  float* edited = nullptr;  // [blocks, vocab]
};

// A token's probability relative to the likeliest token's, in fixed point.
class Weight {
 public:
  static constexpr float kOne = 0x1p40F;
  static_assert(kOne * kMaxVocabSize < 0x1p64F);

  __device__ Weight(float highest, float temperature)
      : highest_(highest),
        scale_(fmaxf(Saturate(std::numbers::log2e_v<float> / temperature),
                     std::numeric_limits<float>::min())) {}

  __device__ Mass operator()(float logit) const {
    return __float2ull_rn(Exp2((logit - highest_) * scale_) * kOne);
  }

  // Returns the lowest logit whose relative probability reaches `ratio`.
  __device__ float Floor(float ratio) const {
    return fmaxf(__fadd_ru(highest_, log2f(ratio) / scale_), kNoFloor);
  }

 private:
  float highest_;
  float scale_;
};

template <typename Visit>
__device__ void ForEachIndex(int first, int end, Visit visit) {
  for (int i = first + threadIdx.x; i < end; i += blockDim.x) visit(i);
  __syncthreads();
}

// Writes a copy of the raw logits with bias, penalties and bans applied;
// logprobs still need the original. The copy also counts the history's tokens:
// each temporarily holds a NaN, whose bits are kSeen plus its count in the
// output.
class LogitProcessor {
 public:
  __device__ LogitProcessor(const SampleRow& row, const float* raw,
                            float* edited)
      : row_(row), raw_(raw), edited_(edited) {}

  __device__ bool ChangesAnything() const {
    return row_.num_biases > 0 || row_.num_banned > 0 || HasPenalty(row_.knobs);
  }

  __device__ void Write(int size, bool with_bans) const {
    Copy(size);
    const int length = HasPenalty(row_.knobs) ? row_.length : 0;
    const TokenId* const history = row_.history;
    ForEachIndex(0, length, [&](int i) { Bits(history[i]) = kSeen; });
    ForEachIndex(row_.prompt_length, length, [&](int i) {
      atomicAdd(reinterpret_cast<int32_t*>(&edited_[history[i]]), 1);
    });
    ForEachIndex(0, row_.num_biases, [&](int i) {
      const LogitBias bias = row_.biases[i];
      const float biased = Biased(raw_[bias.token], bias.bias);
      if (!PenaliseIfSeen(bias.token, biased)) edited_[bias.token] = biased;
    });
    ForEachIndex(0, length,
                 [&](int i) { PenaliseIfSeen(history[i], raw_[history[i]]); });
    ForEachIndex(0, with_bans ? row_.num_banned : 0, [&](int i) {
      Bits(row_.banned[i]) = __float_as_int(kImpossible);
    });
  }

 private:
  static constexpr int32_t kSeen = 0x7F800001;

  // Volatile, because a list may give several threads the same token. They then
  // write the same value.
  __device__ volatile int32_t& Bits(TokenId token) const {
    return reinterpret_cast<volatile int32_t&>(edited_[token]);
  }

  __device__ void Copy(int size) const {
    constexpr int kInFlight = 8;
    for (int first = threadIdx.x; first < size;
         first += kInFlight * blockDim.x) {
      float logits[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int token = first + i * blockDim.x;
        logits[i] = token < size ? raw_[token] : 0;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int token = first + i * blockDim.x;
        if (token < size) edited_[token] = logits[i];
      }
    }
    __syncthreads();
  }

  __device__ bool PenaliseIfSeen(TokenId token, float logit) const {
    const int32_t bits = Bits(token);
    if (bits < kSeen) return false;
    Bits(token) = __float_as_int(Penalised(logit, row_.knobs, bits - kSeen));
    return true;
  }

  const SampleRow& row_;
  const float* raw_;
  float* edited_;
};

__device__ __forceinline__ Cutoff Filter(const LogitRow& logits,
                                         const SamplingKnobs& knobs,
                                         const Weight& weight) {
  Cutoff cutoff;
  if (knobs.top_k > 0 && knobs.top_k < logits.size()) {
    cutoff = logits.TopTokens(knobs.top_k, /*all_ties=*/true);
  }
  if (knobs.top_p < 1) {
    // Tokens below this weight total under half of what top-p drops.
    const float negligible = (1 - knobs.top_p) / (2 * logits.size());
    cutoff = logits.Nucleus(
        cutoff.logit, weight.Floor(negligible), weight, [&](Mass total) {
          return __double2ull_ru(TopPWeight(knobs.top_p, total));
        });
  }
  if (knobs.min_p > 0) {
    const float floor = weight.Floor(knobs.min_p);
    if (floor > cutoff.logit) cutoff = {floor};
  }
  return cutoff;
}

// `logits` must already have scanned `raw`.
__device__ __forceinline__ TokenId Choose(LogitRow& logits,
                                          const SampleRow& row,
                                          const float* raw, float* edited) {
  const LogitProcessor processor(row, raw, edited);
  if (processor.ChangesAnything()) {
    // Only bans can leave no token possible. If they do, retry without them.
    bool with_bans = true;
    do {
      processor.Write(logits.size(), with_bans);
      with_bans = !with_bans;
    } while (!logits.Scan(edited) && !with_bans);
  }
  if (row.knobs.temperature == 0) {
    return logits.Locate(
        {logits.highest()}, [](float) { return Mass{1}; },
        [](Mass) { return Mass{1}; });
  }
  const Weight weight(logits.highest(), row.knobs.temperature);
  return logits.Locate(
      Filter(logits, row.knobs, weight), weight,
      [&](Mass total) { return __double2ull_rz(DrawnWeight(row, total)) + 1; });
}

// Gathers the likeliest tokens in any order, and then ranks each by counting
// those ahead of it.
__device__ __forceinline__ void ListTopLogprobs(const LogitRow& logits,
                                                int wanted, float log_sum,
                                                SampleReport& report) {
  __shared__ TokenId tokens[kMaxTopLogprobs];
  __shared__ float values[kMaxTopLogprobs];
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  const Cutoff cutoff = logits.TopTokens(wanted, /*all_ties=*/false);
  logits.ForEach(cutoff.logit, [&](TokenId token, float logit) {
    if (!cutoff.Keeps(token, logit)) return;
    const int place = atomicAdd(&count, 1);
    tokens[place] = token;
    values[place] = logit;
  });
  __syncthreads();
  ForEachIndex(0, count, [&](int i) {
    const Cutoff ahead{values[i], tokens[i] - 1};
    int rank = 0;
#pragma unroll 1
    for (int j = 0; j < count; ++j) rank += ahead.Keeps(tokens[j], values[j]);
    report.top_tokens[rank] = tokens[i];
    report.top_logprobs[rank] = Logprob(values[i], logits.highest(), log_sum);
    if (i == 0) report.num_top = count;
  });
}

// Returns the token. `report` must start as zeros.
__device__ __forceinline__ TokenId SampleOneRow(LogitRow& logits,
                                                const SampleRow& row,
                                                float* raw, float* edited,
                                                SampleReport& report) {
  if (!logits.Scan(raw)) return 0;
  const bool wants_logprobs = row.top_logprobs != kNoLogprobs;
  const float highest = logits.highest();
  const float log_sum =
      wants_logprobs ? logf(logits.Total(Weight(highest, 1)) / Weight::kOne)
                     : 0;
  if (row.top_logprobs > 0) {
    ListTopLogprobs(logits, row.top_logprobs, log_sum, report);
  }
  if (const uint32_t* const mask = row.mask; mask != nullptr) {
    // In place: logprobs now need only the logit of a token that is allowed.
    ForEachIndex(0, logits.size(), [&](TokenId token) {
      if (!MaskAllows(mask, token)) raw[token] = kImpossible;
    });
    if (!logits.Scan(raw)) return 0;
  }
  const TokenId token = row.score_only ? row.history[row.length]
                                       : Choose(logits, row, raw, edited);
  if (threadIdx.x == 0) {
    report.finite = true;
    if (wants_logprobs) report.logprob = Logprob(raw[token], highest, log_sum);
  }
  return token;
}

__global__ void __launch_bounds__(kMaxSampleThreads)
    SampleKernel(const __grid_constant__ SampleArguments arguments) {
  FollowPreviousKernel();
  __shared__ LogitRow::Shared shared;
  const SampleParams& params = arguments.params;
  const MatrixView& matrix = params.logits;
  LogitRow logits(matrix.cols, shared);
  for (int i = blockIdx.x; i < matrix.rows; i += gridDim.x) {
    SampleReport& report = params.reports[i];
    ForEachIndex(0, sizeof(report) / sizeof(int32_t), [&](int word) {
      reinterpret_cast<int32_t*>(&report)[word] = 0;
    });
    const TokenId token = SampleOneRow(
        logits, params.rows[i],
        static_cast<float*>(matrix.data) + i * matrix.stride,
        arguments.edited + int64_t{blockIdx.x} * matrix.cols, report);
    if (threadIdx.x == 0) params.tokens[i] = token;
  }
}

}  // namespace

int64_t SampleWorkspaceBytes(int32_t rows, int32_t vocab_size) {
  return int64_t{std::min(rows, kMaxBlocks)} * vocab_size * sizeof(float);
}

void Sample(const SampleParams& params, void* workspace, Launcher& launcher) {
  const unsigned tiles = DivideUp(params.logits.cols, kLogitTile);
  const int threads =
      std::min<int>(std::bit_ceil(tiles) * kWarpSize, kMaxSampleThreads);
  launcher.Launch(SampleKernel,
                  {dim3(std::min(params.logits.rows, kMaxBlocks)), threads},
                  SampleArguments{params, static_cast<float*>(workspace)});
}

}  // namespace quire::kernels::cuda
