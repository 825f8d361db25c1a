#include "cli/bench/load_statistics.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/status.h"

namespace quire::cli {

std::optional<Percentiles> PercentilesOf(std::vector<double> samples) {
  if (samples.empty()) return std::nullopt;
  std::sort(samples.begin(), samples.end());
  const size_t last = samples.size() - 1;
  const auto at = [&samples, last](double share) {
    const double place = share * static_cast<double>(last);
    const auto below = static_cast<size_t>(place);
    return std::lerp(samples[below], samples[std::min(below + 1, last)],
                     place - static_cast<double>(below));
  };
  return Percentiles{at(0.5), at(0.9), at(0.99)};
}

void RequestTimes::AddTokens(int count, double now) {
  if (count == 0) return;
  const double wait = now - std::exchange(last_, now);
  if (output_tokens_ == 0) {
    time_to_first_token_ = wait;
  } else {
    inter_token_times_.insert(inter_token_times_.end(), count, wait / count);
  }
  output_tokens_ += count;
}

void LoadStatistics::Add(const RequestTimes& request, const absl::Status& end) {
  const ReportedUsage usage =
      request.usage_.value_or(ReportedUsage{request.output_tokens_});
  if (!end.ok() || usage.output_tokens == 0) {
    if (result_.failed++ == 0) {
      result_.first_failure = end.ok() ? "no tokens came" : MessageOf(end);
    }
    return;
  }
  ++result_.completed;
  result_.input_tokens += request.input_tokens_;
  result_.output_tokens += usage.output_tokens;
  if (usage.output_tokens < request.wanted_tokens_) ++result_.short_answers;
  if (usage.input_tokens && *usage.input_tokens != request.input_tokens_) {
    ++result_.altered_prompts;
  }
  if (usage.cached_tokens) {
    result_.cached_tokens =
        result_.cached_tokens.value_or(0) + *usage.cached_tokens;
  }
  // Tokens without text are invisible in a stream that gives no ids.
  if (request.output_tokens_ == 0) return;
  times_to_first_token_.push_back(request.time_to_first_token_);
  inter_token_times_.insert(inter_token_times_.end(),
                            request.inter_token_times_.begin(),
                            request.inter_token_times_.end());
}

LoadResult LoadStatistics::Finish(double wall_seconds) {
  result_.wall_seconds = wall_seconds;
  result_.time_to_first_token = PercentilesOf(std::move(times_to_first_token_));
  result_.inter_token_time = PercentilesOf(std::move(inter_token_times_));
  return std::move(result_);
}

}  // namespace quire::cli
