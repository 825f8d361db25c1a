#include "scheduler/core/sequence.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/status.h"

namespace quire::scheduler {
namespace {

bool AlternativesAreValid(const std::vector<PositionLogprobs>& positions,
                          int32_t max_top, const StepLimits& limits) {
  for (const PositionLogprobs& position : positions) {
    if (std::ssize(position.top) > max_top) return false;
    for (const TokenLogprob& top : position.top) {
      if (!limits.InVocabulary(top.token)) return false;
    }
  }
  return true;
}

}  // namespace

Sequence::Sequence(RequestState* request, int32_t choice, uint64_t arrival)
    : request_(request),
      choice_(choice),
      arrival_(arrival),
      prompt_length_(static_cast<int32_t>(request->submitted.prompt.size())),
      max_length_(request->max_length) {}

std::span<const TokenId> Sequence::Tokens(int32_t begin, int32_t count,
                                          std::vector<TokenId>* scratch) const {
  const std::vector<TokenId>& prompt = request().prompt;
  const int32_t end = begin + count;
  if (end <= prompt_length_) return std::span(prompt).subspan(begin, count);
  if (begin >= prompt_length_) {
    return std::span(output_).subspan(begin - prompt_length_, count);
  }
  scratch->assign(prompt.begin() + begin, prompt.end());
  scratch->insert(scratch->end(), output_.begin(),
                  output_.begin() + (end - prompt_length_));
  return *scratch;
}

SlotStart Sequence::AssignSlot(SlotId slot, int32_t num_cached, double now) {
  slot_ = slot;
  progress_ = Progress(length(), num_cached);
  prefilling_ = true;
  long_rope_ = needs_long_rope();
  request_->started = true;
  if (!queue_seconds_) {
    queue_seconds_ = now - arrival_time();
    num_cached_ = num_cached;
  }
  SlotStart start{.slot = slot,
                  .tokens = request().prompt,
                  .prompt_length = prompt_length_,
                  .computed_tokens = num_cached,
                  .sampling = request().sampling,
                  .long_rope = long_rope_};
  start.tokens.insert(start.tokens.end(), output_.begin(), output_.end());
  start.sampling.knobs.choice_index = choice_;
  if (std::exchange(start.sampling.constraint, nullptr) != nullptr) {
    start.constraint = request().id;
  }
  if (!wants_prompt_logprobs()) start.sampling.prompt_logprobs = kNoLogprobs;
  return start;
}

void Sequence::ReleaseSlot() {
  slot_ = kNoSlot;
  once_computed_ = std::max(once_computed_, progress_.computed().lower);
}

int32_t Sequence::NumUnplanned() const {
  int32_t limit = max_length_;
  if (request_->short_rope_length != kNoLongRope && !long_rope_) {
    limit = std::min(limit - 1, request_->short_rope_length) + 1;
  }
  return limit - progress_.known().upper;
}

void Sequence::PlanTokens(int32_t count, Chunk* chunk) {
  chunk->num_tokens += count;
  chunk->yield = progress_.YieldOf(count);
  progress_.Advance(count);
  if (chunk->yield == Yield::kTokens) prefilling_ = false;
}

void Sequence::PlanDrafts(int32_t count, Chunk* chunk) {
  chunk->num_drafts += count;
  progress_.ReserveDrafts(count);
}

absl::Status Sequence::Check(const SlotResult& result, const Chunk& chunk,
                             const StepLimits& limits) const {
  if (!result.error.empty()) return absl::OkStatus();
  if (result.mask_is_late) {
    if (request().sampling.constraint != nullptr) return absl::OkStatus();
    return Internal("a late mask without a constraint");
  }
  const size_t num_tokens = result.tokens.size();
  const size_t min_tokens = chunk.yield == Yield::kTokens ? 1 : 0;
  const size_t max_tokens = min_tokens + chunk.num_drafts;
  if (num_tokens < min_tokens || num_tokens > max_tokens) {
    return Internal("{} tokens instead of {}", num_tokens,
                    std::clamp(num_tokens, min_tokens, max_tokens));
  }
  for (const TokenId token : result.tokens) {
    if (limits.InVocabulary(token)) continue;
    return Internal("token {} is outside the vocabulary", token);
  }
  const SamplingParams& sampling = request().sampling;
  const size_t num_logprobs = sampling.logprobs == kNoLogprobs ? 0 : num_tokens;
  if (result.logprobs.size() != num_logprobs) {
    return Internal("{} logprobs instead of {}", result.logprobs.size(),
                    num_logprobs);
  }
  if (!AlternativesAreValid(result.logprobs, sampling.logprobs, limits) ||
      !AlternativesAreValid(result.prompt_logprobs, sampling.prompt_logprobs,
                            limits)) {
    return Internal("too many alternatives, or one outside the vocabulary");
  }
  return CheckPromptLogprobs(result, chunk.yield == Yield::kTokens);
}

absl::Status Sequence::CheckPromptLogprobs(const SlotResult& result,
                                           bool ends_prompt) const {
  if (!wants_prompt_logprobs()) {
    if (result.prompt_logprobs.empty()) return absl::OkStatus();
    return Internal("prompt logprobs that were not asked for");
  }
  int64_t next = 1 + std::ssize(prompt_logprobs_);
  if (!result.prompt_logprobs.empty()) {
    const int64_t start = result.prompt_logprobs_start;
    const int64_t end = start + std::ssize(result.prompt_logprobs);
    if (start < 1 || start > next || end > prompt_length_) {
      return Internal("prompt logprobs for positions {} to {} of {}", start,
                      end - 1, prompt_length_);
    }
    next = std::max(next, end);
  }
  if (ends_prompt && next < prompt_length_) {
    return Internal("no prompt logprobs from position {}", next);
  }
  return absl::OkStatus();
}

void Sequence::TakePromptLogprobs(SlotResult* result) {
  int64_t position = result->prompt_logprobs_start;
  for (PositionLogprobs& logprobs : result->prompt_logprobs) {
    // A prompt recomputed after preemption repeats its first positions.
    if (position++ > std::ssize(prompt_logprobs_)) {
      prompt_logprobs_.push_back(std::move(logprobs));
    }
  }
}

Ending Sequence::TakeTokens(const Chunk& chunk, SlotResult* result,
                            ChoiceOutput* output) {
  progress_.ResolveDrafts(chunk.num_drafts,
                          static_cast<int32_t>(result->tokens.size()) - 1);
  if (num_generated() == 0) {
    output->queue_seconds = queue_seconds_;
    if (choice_ == 0) {
      output->cached_tokens = num_cached_;
      output->prompt_logprobs.swap(prompt_logprobs_);
      request_->owes_prompt_logprobs = false;
    }
  }

  Ending ending = Ending::kNone;
  for (const TokenId token : result->tokens) {
    output->tokens.push_back(token);
    ending = Append(token);
    if (ending != Ending::kNone) break;
  }
  output->logprobs = std::move(result->logprobs);
  if (!output->logprobs.empty()) output->logprobs.resize(output->tokens.size());
  return ending;
}

Ending Sequence::Append(TokenId token) {
  output_.push_back(token);
  const SamplingParams& sampling = request().sampling;
  // Under a mask, `min_tokens` yields if only stop tokens are left.
  if ((num_generated() > sampling.min_tokens ||
       sampling.constraint != nullptr) &&
      std::binary_search(sampling.stop_tokens.begin(),
                         sampling.stop_tokens.end(), token)) {
    return Ending::kStopToken;
  }
  return length() == max_length_ ? Ending::kLength : Ending::kNone;
}

}  // namespace quire::scheduler
