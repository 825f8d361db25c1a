#include <algorithm>
#include <cmath>
#include <map>

#include "cli/bench/completion_stream.h"
#include "cli/bench/load_driver.h"
#include "gmock/gmock.h"
#include "tests/support/status_matchers.h"

namespace quire::cli {
namespace {

using Milliseconds = std::chrono::milliseconds;

// A server in simulated time. It sends a request's first token after 100 ms,
// and then two tokens every 20 ms.
class SimulatedTarget : public LoadTarget {
 public:
  void Start(int request, const std::vector<TokenId>& prompt,
             int output_tokens) override {
    prompts.push_back(prompt);
    answer_lengths.push_back(output_tokens);
    starts.push_back(
        std::chrono::duration<double>(now_.time_since_epoch()).count());
    max_open = std::max(max_open, ++open_);
    Clock::time_point time = now_ + Milliseconds(100);
    events_.emplace(time, Event{request, 1});
    for (int sent = 1; sent < output_tokens; sent += 2) {
      time += Milliseconds(20);
      events_.emplace(time, Event{request, 2});
    }
    const absl::Status end =
        request == failing_request ? Unavailable("gone") : absl::OkStatus();
    events_.emplace(time, Event{request, 0, end});
  }

  std::optional<Event> Next(Clock::time_point deadline) override {
    if (events_.empty() || events_.begin()->first > deadline) {
      now_ = deadline;
      return std::nullopt;
    }
    const auto next = events_.extract(events_.begin());
    now_ = next.key();
    if (next.mapped().end) --open_;
    return next.mapped();
  }

  Clock::time_point Now() const override { return now_; }

  int failing_request = -1;
  int max_open = 0;
  std::vector<std::vector<TokenId>> prompts;
  std::vector<int> answer_lengths;
  std::vector<double> starts;

 private:
  Clock::time_point now_;
  int open_ = 0;
  std::multimap<Clock::time_point, Event> events_;
};

// Each request takes 100 + 5 * 20 ms.
LoadOptions SmallLoad(int requests) {
  return {.requests = requests,
          .input_tokens = {9, 9},
          .output_tokens = {11, 11},
          .concurrency = 4,
          .vocab_size = 50};
}

LoadResult Drive(SimulatedTarget& target, const LoadOptions& options) {
  return DriveLoad(target, options, {}, [](int) {}).value();
}

TEST(PercentilesTest, EqualsNumpy) {
  // numpy.percentile([40, 1, 7, 3, 20, 9], [50, 90, 99])
  const Percentiles found = PercentilesOf({40, 1, 7, 3, 20, 9}).value();
  EXPECT_NEAR(found.p50, 8, 1e-9);
  EXPECT_NEAR(found.p90, 30, 1e-9);
  EXPECT_NEAR(found.p99, 39, 1e-9);
  EXPECT_EQ(PercentilesOf({5}).value().p99, 5);
  EXPECT_FALSE(PercentilesOf({}).has_value());
}

TEST(LoadStatisticsTest, AMessageWithoutTokensIsNoFirstToken) {
  RequestTimes times(/*sent=*/1, /*input_tokens=*/1, /*wanted_tokens=*/1);
  times.AddTokens(0, 2);
  LoadStatistics statistics;
  statistics.Add(times, absl::OkStatus());
  times.AddTokens(1, 4);
  statistics.Add(times, absl::OkStatus());
  const LoadResult result = statistics.Finish(4);
  EXPECT_EQ(result.failed, 1);
  EXPECT_EQ(result.time_to_first_token.value().p50, 3);
  EXPECT_FALSE(result.inter_token_time.has_value());
}

TEST(LoadDriverTest, ClosedLoopKeepsItsConcurrency) {
  SimulatedTarget target;
  const LoadResult result = Drive(target, SmallLoad(10));
  EXPECT_EQ(target.max_open, 4);
  EXPECT_EQ(result.completed, 10);
  EXPECT_NEAR(result.wall_seconds, 0.6, 1e-9);  // Waves of 4, 4 and 2.
  EXPECT_NEAR(result.output_tokens_per_second(), 110 / 0.6, 1e-6);
  EXPECT_NEAR(result.total_tokens_per_second(), 200 / 0.6, 1e-6);
  EXPECT_NEAR(result.time_to_first_token.value().p99, 0.1, 1e-9);
  EXPECT_NEAR(result.inter_token_time.value().p50, 0.01, 1e-9);
  EXPECT_NEAR(result.inter_token_time.value().p99, 0.01, 1e-9);
}

TEST(LoadDriverTest, AFailedRequestAddsNoTokens) {
  SimulatedTarget target;
  target.failing_request = 2;
  const LoadResult result = Drive(target, SmallLoad(5));
  EXPECT_EQ(result.failed, 1);
  EXPECT_EQ(result.first_failure, "gone");
  EXPECT_EQ(result.output_tokens, 44);
}

TEST(LoadDriverTest, ArrivalsAreExponentialWhateverIsOpen) {
  SimulatedTarget target;
  LoadOptions options = SmallLoad(2001);
  options.rate = 200;
  EXPECT_EQ(Drive(target, options).completed, 2001);
  EXPECT_GT(target.max_open, 40);

  std::vector<double> gaps(2000);
  for (size_t i = 0; i < gaps.size(); ++i) {
    gaps[i] = target.starts[i + 1] - target.starts[i];
  }
  std::sort(gaps.begin(), gaps.end());
  double distance = 0;
  for (size_t i = 0; i < gaps.size(); ++i) {
    const double expected = 1 - std::exp(-200 * gaps[i]);
    distance =
        std::max(distance, std::abs(expected - static_cast<double>(i) / 2000));
  }
  EXPECT_LT(distance, 1.63 / std::sqrt(2000));  // Kolmogorov-Smirnov, at 1%.
}

TEST(LoadDriverTest, ThePromptSeedAloneDecidesThePrompts) {
  const auto prompts = [](int seed, std::optional<double> rate) {
    SimulatedTarget target;
    LoadOptions options = SmallLoad(20);
    options.prompt_seed = seed;
    options.rate = rate;
    Drive(target, options);
    return target.prompts;
  };
  const auto first = prompts(1, std::nullopt);
  EXPECT_EQ(first, prompts(1, 30));
  EXPECT_NE(first, prompts(2, std::nullopt));
  EXPECT_NE(first[0], first[1]);
  for (const std::vector<TokenId>& prompt : first) {
    ASSERT_EQ(prompt.size(), 9);
    EXPECT_LT(*std::max_element(prompt.begin(), prompt.end()), 50);
  }
}

TEST(LoadDriverTest, LengthsAreEvenlySpacedAndShuffled) {
  SimulatedTarget target;
  LoadOptions options = SmallLoad(5);
  options.shared_prefix = 100;
  options.input_tokens = {10, 50};
  options.output_tokens = {1, 9};
  Drive(target, options);
  std::vector<size_t> sizes;
  const std::vector<TokenId>& first = target.prompts[0];
  for (const std::vector<TokenId>& prompt : target.prompts) {
    sizes.push_back(prompt.size());
    EXPECT_TRUE(std::equal(first.begin(), first.begin() + 100, prompt.begin()));
    EXPECT_EQ(std::equal(first.begin(), first.begin() + 110, prompt.begin()),
              &prompt == &first);
  }
  EXPECT_THAT(sizes, testing::UnorderedElementsAre(110, 120, 130, 140, 150));
  EXPECT_THAT(target.answer_lengths,
              testing::UnorderedElementsAre(1, 3, 5, 7, 9));
  EXPECT_FALSE(std::is_sorted(sizes.begin(), sizes.end()));
}

TEST(CompletionStreamTest, CountsTheSameWhereverItIsSplit) {
  const std::string_view events =
      ": a comment\n\n"
      "data: {\"choices\":[{\"text\":\"\",\"token_ids\":[1,2]}]}\n\n"
      "event: x\r\ndata:{\"choices\":\r\ndata: [{\"text\":\"a\"}]}\r\n\r\n"
      "data: {\"choices\":[{\"text\":\"\"}],\"usage\":null}\n\n"
      "data: {\"choices\":[],\"usage\":{\"completion_tokens\":4,"
      "\"prompt_tokens_details\":{\"cached_tokens\":7}}}\n\n"
      "data: [DONE]\n\n";
  for (size_t split = 0; split < events.size(); ++split) {
    CompletionStream stream;
    const int tokens = stream.Add(events.substr(0, split));
    EXPECT_FALSE(stream.Outcome().ok());
    EXPECT_EQ(tokens + stream.Add(events.substr(split)), 3);
    EXPECT_TRUE(stream.Outcome().ok());
    EXPECT_EQ(stream.usage().value().output_tokens, 4);
    EXPECT_EQ(stream.usage().value().cached_tokens, 7);
  }
}

TEST(LoadDriverTest, ReportsProgressAndStopsWhenAsked) {
  SimulatedTarget target;
  std::stop_source source;
  int ended = -1;
  const auto result =
      DriveLoad(target, SmallLoad(1000), source.get_token(), [&](int count) {
        ended = count;
        source.request_stop();
      });
  EXPECT_TRUE(FailsWith(result, "stopped"));
  EXPECT_NEAR(ended, 100, 4);  // 20 requests a second, for 5 seconds.
}

}  // namespace
}  // namespace quire::cli
