#ifndef QUIRE_KERNELS_SAMPLE_PARAMS_H_
#define QUIRE_KERNELS_SAMPLE_PARAMS_H_

#include <cstdint>

#include "common/step/ids.h"
#include "common/step/sampling_params.h"
#include "kernels/views.h"

namespace quire::kernels {

// A mask allows token t if it has bit t % 32 of word t / 32 set.
inline constexpr int kMaskWordBits = 32;

constexpr int32_t MaskWords(int32_t vocab_size) {
  return (vocab_size + kMaskWordBits - 1) / kMaskWordBits;
}

constexpr uint32_t MaskBit(TokenId token) {
  return uint32_t{1} << token % kMaskWordBits;
}

constexpr bool MaskAllows(const uint32_t* mask, TokenId token) {
  return (mask[token / kMaskWordBits] & MaskBit(token)) != 0;
}

// How to sample from one row of logits. Trivially copyable.
struct SampleRow {
  SamplingKnobs knobs;
  // The sequence's tokens so far, which the penalties count. The draw's output
  // position is `length - prompt_length`.
  const TokenId* history = nullptr;  // [length], and one more if `score_only`
  int32_t length = 0;
  int32_t prompt_length = 0;
  // If true, nothing is drawn and history[length] is scored (prompt logprobs).
  bool score_only = false;
  int32_t top_logprobs = kNoLogprobs;
  const LogitBias* biases = nullptr;  // [num_biases]
  int32_t num_biases = 0;
  const TokenId* banned = nullptr;  // [num_banned]; ignored if no token is left
  int32_t num_banned = 0;
  // [MaskWords(vocab)], or null to allow every token. Not with `score_only`.
  const uint32_t* mask = nullptr;
};

// What sampling found out about one row. Trivially copyable.
struct SampleReport {
  // False if the row held a NaN or +inf, or only -inf among the tokens that its
  // mask allows. Its token is then 0.
  bool finite = true;
  // The other fields are set only if the row asked for logprobs.
  float logprob = 0;
  int32_t num_top = 0;
  TokenId top_tokens[kMaxTopLogprobs] = {};
  float top_logprobs[kMaxTopLogprobs] = {};
};

// For each row, in fp32: computes logprobs from the raw logits; applies the
// mask, bias, penalties and bans; then temperature, top-k, top-p and min-p; and
// draws a token. Among equal logits the lowest id ranks first, greedily or in a
// list.
struct SampleParams {
  MatrixView logits;                // [count, vocab], f32; left undefined
  const SampleRow* rows = nullptr;  // [count]
  TokenId* tokens = nullptr;        // [count]
  SampleReport* reports = nullptr;  // [count]
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_SAMPLE_PARAMS_H_
