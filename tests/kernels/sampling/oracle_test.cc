// Holds sampling to what tests/oracle/sampling_cases.py got from transformers.

#include <algorithm>
#include <cmath>
#include <map>

#include "common/json/reader.h"
#include "kernels/random.h"
#include "tests/kernels/sampling/sampling_fixture.h"

namespace quire::kernels {
namespace {

JsonReader Expected() {
  return JsonReader::Load("tests/data/sampling_cases.json").value();
}

std::vector<JsonReader> ElementsOf(const JsonReader& list) {
  return list.Elements().value();
}

template <typename T>
std::vector<T> ListOf(const JsonReader& list) {
  std::vector<T> values;
  for (const JsonReader& element : ElementsOf(list)) {
    values.push_back(element.As<T>().value());
  }
  return values;
}

SamplingKnobs KnobsOf(const JsonReader& json) {
  const auto read = [&](std::string_view name, double fallback) {
    return static_cast<float>(json[name].AsOr(fallback).value());
  };
  return {.repetition_penalty = read("repetition_penalty", 1),
          .presence_penalty = read("presence_penalty", 0),
          .frequency_penalty = read("frequency_penalty", 0),
          .temperature = read("temperature", 1),
          .top_k = json["top_k"].AsOr(0).value(),
          .top_p = read("top_p", 1),
          .min_p = read("min_p", 0)};
}

// One of a row's lists, with -inf for the tokens that the row leaves out.
std::vector<float> DenseList(const JsonReader& expected, const JsonReader& test,
                             std::string_view list) {
  const JsonReader row =
      expected["rows"][test["row"].As<std::string>().value()];
  const std::vector<TokenId> tokens = ListOf<TokenId>(row["tokens"]);
  const std::vector<double> values = ListOf<double>(row[list]);
  std::vector<float> dense(expected["vocab_size"].As<int32_t>().value(),
                           -kInfinity);
  for (size_t i = 0; i < tokens.size(); ++i) dense[tokens[i]] = values[i];
  return dense;
}

Job JobOf(const JsonReader& expected, const JsonReader& test) {
  Job job = {.logits = DenseList(expected, test, "logits"),
             .knobs = KnobsOf(test["knobs"]),
             .prompt = ListOf<TokenId>(test["prompt"]),
             .output = ListOf<TokenId>(test["output"]),
             .banned = ListOf<TokenId>(test["banned"])};
  const std::vector<double> biases = ListOf<double>(test["biases"]);
  for (const TokenId token : ListOf<TokenId>(test["biased"])) {
    job.biases.push_back(
        {token, static_cast<float>(biases[job.biases.size()])});
  }
  return job;
}

// Seeds by the number that they draw at `position`: about 3e-5 apart.
const std::map<double, uint64_t>& SeedsByDraw(int position) {
  static std::map<int, std::map<double, uint64_t>> tables;
  std::map<double, uint64_t>& table = tables[position];
  for (uint64_t seed = table.size(); seed < 1 << 15; ++seed) {
    table[UniformDraw(seed, 0, position)] = seed;
  }
  return table;
}

// Each kept token owns a stretch of [0, 1) as long as its probability. Drawing
// just inside both ends of each checks the probabilities, and leaves no room
// for another token.
TEST_P(SamplingTest, KeepsWhatTransformersKeepsWithItsProbabilities) {
  constexpr double kMargin = 2e-6;
  const JsonReader expected = Expected();
  for (const JsonReader& test : ElementsOf(expected["cases"])) {
    const Job job = JobOf(expected, test);
    const std::map<double, uint64_t>& table = SeedsByDraw(job.output.size());
    std::vector<uint64_t> seeds;
    double edge = 0;
    for (const double probability : ListOf<double>(test["probabilities"])) {
      seeds.push_back(table.lower_bound(edge + kMargin)->second);
      edge += probability;
      seeds.push_back(std::prev(table.lower_bound(edge - kMargin))->second);
    }
    std::vector<TokenId> tokens;
    for (const TokenId token : ListOf<TokenId>(test["kept"])) {
      tokens.insert(tokens.end(), 2, token);
    }
    EXPECT_EQ(Draw(job, seeds.size(),
                   [&](int i, SampleRow& row) { row.knobs.seed = seeds[i]; }),
              tokens)
        << test["name"].As<std::string>().value();
  }
}

TEST_P(SamplingTest, GreedyChoiceFollowsBiasPenaltiesAndBans) {
  const JsonReader expected = Expected();
  for (const JsonReader& test : ElementsOf(expected["cases"])) {
    Job job = JobOf(expected, test);
    job.knobs.temperature = 0;
    EXPECT_EQ(SampleAlone(job).token, test["greedy"].As<int32_t>().value())
        << test["name"].As<std::string>().value();
  }
}

// The tokens that are possible, likeliest first, and of equals the lowest
// first.
std::vector<TokenId> Likeliest(const std::vector<float>& logprobs) {
  std::vector<TokenId> tokens;
  for (TokenId token = 0; token < std::ssize(logprobs); ++token) {
    if (std::isfinite(logprobs[token])) tokens.push_back(token);
  }
  std::stable_sort(tokens.begin(), tokens.end(), [&](TokenId a, TokenId b) {
    return logprobs[a] > logprobs[b];
  });
  return tokens;
}

TEST_P(SamplingTest, LogprobsAreThoseOfTheUntouchedLogits) {
  const JsonReader expected = Expected();
  int turn = 0;
  for (const JsonReader& test : ElementsOf(expected["cases"])) {
    SCOPED_TRACE(test["name"].As<std::string>().value());
    const std::vector<float> logprobs = DenseList(expected, test, "logprobs");
    Job job = JobOf(expected, test);
    const TokenId token_without_logprobs = SampleAlone(job).token;
    job.top_logprobs = turn++ % (kMaxTopLogprobs + 1);
    const auto [token, report] = SampleAlone(job);

    EXPECT_EQ(token, token_without_logprobs);
    EXPECT_NEAR(report.logprob, logprobs[token], 3e-6);
    const std::vector<TokenId> likeliest = Likeliest(logprobs);
    ASSERT_EQ(report.num_top,
              std::min<int>(job.top_logprobs, likeliest.size()));
    for (int i = 0; i < report.num_top; ++i) {
      EXPECT_EQ(report.top_tokens[i], likeliest[i]);
      EXPECT_NEAR(report.top_logprobs[i], logprobs[likeliest[i]], 3e-6);
    }
  }
}

// Element t is the chance of a token below t, if those from `floor` up are
// kept.
std::vector<double> CumulativeChances(const Job& job, float floor) {
  std::vector<double> sums = {0};
  for (const double logit : job.logits) {
    const double weight = std::exp(logit / job.knobs.temperature);
    sums.push_back(sums.back() + (logit >= floor ? weight : 0));
  }
  const double total = sums.back();
  for (double& sum : sums) sum /= total;
  return sums;
}

TEST_P(SamplingTest, FiltersAWideVocabularyAsTransformersDoes) {
  constexpr int kDraws = 5;
  constexpr double kTolerance = 5e-7;  // A tenth of the least likely token.
  const JsonReader expected = Expected();
  const int vocab = expected["wide_vocab_size"].As<int32_t>().value();
  for (const JsonReader& test : ElementsOf(expected["wide_cases"])) {
    const double step = test["step"].As<double>().value();
    const int num_kept = test["num_kept"].As<int32_t>().value();
    SCOPED_TRACE(testing::Message() << num_kept << " kept");
    Job job = {.knobs = KnobsOf(test["knobs"])};
    for (int64_t token = 0; token < vocab; ++token) {
      job.logits.push_back(-step * (7919 * (token + 1) % vocab));
    }
    const std::vector<double> below =
        CumulativeChances(job, -step * (num_kept - 1));
    const std::vector<TokenId> tokens = DrawSeeds(job, kDraws);
    for (int seed = 0; seed < kDraws; ++seed) {
      const double drawn = UniformDraw(seed, 0, 0);
      EXPECT_LT(below[tokens[seed]], below[tokens[seed] + 1]);
      EXPECT_GE(drawn, below[tokens[seed]] - kTolerance);
      EXPECT_LT(drawn, below[tokens[seed] + 1] + kTolerance);
    }
  }
}

}  // namespace
}  // namespace quire::kernels
