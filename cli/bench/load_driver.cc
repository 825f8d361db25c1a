#include "cli/bench/load_driver.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_map>
#include <utility>

#include "common/status.h"

namespace quire::cli {
namespace {

using Clock = LoadTarget::Clock;
using Seconds = std::chrono::duration<double>;

constexpr std::chrono::milliseconds kStopCheckPeriod{250};
constexpr std::chrono::seconds kProgressPeriod{5};

// Uses the raw generator, because the standard distributions and std::shuffle
// differ between libraries, and a seed must give the same load everywhere.
std::vector<int> ShuffledLengths(LengthRange range, int count,
                                 std::mt19937_64& random) {
  std::vector<int> lengths(count);
  for (int i = 0; i < count; ++i) {
    const double share = count == 1 ? 0.5 : i / (count - 1.0);
    lengths[i] = std::lround(std::lerp(range.min, range.max, share));
    std::swap(lengths[i], lengths[random() % (i + 1)]);
  }
  return lengths;
}

class LoadRun {
 public:
  LoadRun(LoadTarget& target, const LoadOptions& options)
      : target_(target),
        options_(options),
        prompt_random_(options.prompt_seed),
        arrival_random_(~static_cast<uint64_t>(options.seed)) {
    std::mt19937_64 random(options.seed);
    input_tokens_ =
        ShuffledLengths(options.input_tokens, options.requests, random);
    output_tokens_ =
        ShuffledLengths(options.output_tokens, options.requests, random);
    AddRandomTokens(options.shared_prefix, &shared_prefix_);
    start_ = next_arrival_ = target.Now();
  }

  int ended() const { return started_ - static_cast<int>(open_.size()); }

  // Starts the requests that are due, then handles at most one event.
  void Advance() {
    while (IsDue()) StartRequest();
    Clock::time_point deadline = target_.Now() + kStopCheckPeriod;
    if (options_.rate && started_ < options_.requests) {
      deadline = std::min(deadline, next_arrival_);
    }
    if (const auto event = target_.Next(deadline)) Record(*event);
  }

  LoadResult Finish() { return statistics_.Finish(Elapsed(target_.Now())); }

 private:
  bool IsDue() const {
    if (started_ == options_.requests) return false;
    return options_.rate ? next_arrival_ <= target_.Now()
                         : std::ssize(open_) < options_.concurrency;
  }

  void AddRandomTokens(int count, std::vector<TokenId>* tokens) {
    for (int i = 0; i < count; ++i) {
      tokens->push_back(
          static_cast<TokenId>(prompt_random_() % options_.vocab_size));
    }
  }

  void StartRequest() {
    std::vector<TokenId> prompt = shared_prefix_;
    AddRandomTokens(input_tokens_[started_], &prompt);
    const int output_tokens = output_tokens_[started_];
    // An arrival counts from when it was due, so that delays stay visible even
    // when they hold this process up too.
    const Clock::time_point sent =
        options_.rate ? next_arrival_ : target_.Now();
    open_.emplace(started_,
                  RequestTimes(Elapsed(sent), prompt.size(), output_tokens));
    target_.Start(started_++, prompt, output_tokens);
    if (options_.rate) next_arrival_ += ArrivalGap(*options_.rate);
  }

  Clock::duration ArrivalGap(double rate) {
    const double uniform =
        static_cast<double>(arrival_random_() >> 11) * 0x1p-53;
    return std::chrono::duration_cast<Clock::duration>(
        Seconds(-std::log1p(-uniform) / rate));
  }

  void Record(const LoadTarget::Event& event) {
    RequestTimes& times = open_.at(event.request);
    times.AddTokens(event.tokens, Elapsed(target_.Now()));
    if (event.usage) times.set_usage(*event.usage);
    if (!event.end) return;
    statistics_.Add(times, *event.end);
    open_.erase(event.request);
  }

  double Elapsed(Clock::time_point time) const {
    return Seconds(time - start_).count();
  }

  LoadTarget& target_;
  const LoadOptions& options_;
  std::mt19937_64 prompt_random_;
  std::mt19937_64 arrival_random_;
  std::vector<int> input_tokens_;
  std::vector<int> output_tokens_;
  std::vector<TokenId> shared_prefix_;
  Clock::time_point start_;
  Clock::time_point next_arrival_;
  int started_ = 0;
  std::unordered_map<int, RequestTimes> open_;
  LoadStatistics statistics_;
};

}  // namespace

std::string ToString(LengthRange lengths) {
  return lengths.min == lengths.max
             ? std::to_string(lengths.min)
             : fmt::format("{}-{}", lengths.min, lengths.max);
}

absl::StatusOr<LoadResult> DriveLoad(
    LoadTarget& target, const LoadOptions& options, const std::stop_token& stop,
    const std::function<void(int)>& on_progress) {
  LoadRun run(target, options);
  Clock::time_point next_progress = target.Now() + kProgressPeriod;
  while (run.ended() < options.requests) {
    if (stop.stop_requested()) return Cancelled("the load was stopped");
    if (target.Now() >= next_progress) {
      on_progress(run.ended());
      next_progress = target.Now() + kProgressPeriod;
    }
    run.Advance();
  }
  return run.Finish();
}

}  // namespace quire::cli
