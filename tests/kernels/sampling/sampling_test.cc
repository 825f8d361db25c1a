// Randomness, extremes, and the independence of rows.

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "kernels/random.h"
#include "tests/kernels/sampling/sampling_fixture.h"

namespace quire::kernels {
namespace {

constexpr float kHuge = std::numeric_limits<float>::max();
constexpr float kTiny = std::numeric_limits<float>::denorm_min();

using TokenSet = std::set<TokenId>;

TokenSet SetOf(const std::vector<TokenId>& tokens) {
  return {tokens.begin(), tokens.end()};
}

// The known answers that the generator's authors publish with Random123.
TEST(RandomTest, IsPhilox) {
  using Words = std::array<uint32_t, 4>;
  EXPECT_EQ(Philox(0, {0, 0, 0, 0}),
            (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(Philox(0x299f31d0a4093822,
                   {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

// Randomness.

constexpr int kDraws = 4000;
const std::vector<double> kChances = {0.3, 0.05, 0.15, 0.5};

Job JobOfChances() {
  Job job = {.knobs = {.seed = 42}, .output = std::vector<TokenId>(kDraws)};
  for (const double chance : kChances)
    job.logits.push_back(std::log(chance) + 7);
  return job;
}

// Chi-square over pairs of successive tokens, which also shows dependence.
void ExpectIndependentDraws(const std::vector<TokenId>& tokens) {
  constexpr double kLimit = 37.7;  // 15 degrees of freedom, p = 0.001.
  const size_t size = kChances.size();
  std::vector<int> counts(size * size);
  for (int i = 0; i < kDraws; i += 2)
    ++counts.at(tokens[i] * size + tokens[i + 1]);
  double chi_square = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const double expected =
        0.5 * kDraws * kChances[i / size] * kChances[i % size];
    chi_square += std::pow(counts[i] - expected, 2) / expected;
  }
  EXPECT_LT(chi_square, kLimit);
}

TEST_P(SamplingTest, DrawsPassChiSquareAcrossSeeds) {
  ExpectIndependentDraws(DrawSeeds(JobOfChances(), kDraws));
}

TEST_P(SamplingTest, DrawsPassChiSquareAcrossHighBitsOfSeeds) {
  ExpectIndependentDraws(
      Draw(JobOfChances(), kDraws, [](int i, SampleRow& row) {
        row.knobs.seed = static_cast<uint64_t>(i) << 52;
      }));
}

TEST_P(SamplingTest, DrawsPassChiSquareAcrossPositions) {
  ExpectIndependentDraws(
      Draw(JobOfChances(), kDraws,
           [](int i, SampleRow& row) { row.length = row.prompt_length + i; }));
}

TEST_P(SamplingTest, DrawsPassChiSquareAcrossChoices) {
  ExpectIndependentDraws(
      Draw(JobOfChances(), kDraws,
           [](int i, SampleRow& row) { row.knobs.choice_index = i; }));
}

TEST_P(SamplingTest, OnlyTheOutputsLengthCountsAsPosition) {
  Job job = {.logits = std::vector<float>(100), .output = {1, 2}};
  const std::vector<TokenId> tokens = DrawSeeds(job, 20);
  job.prompt = {5, 6, 7};
  job.output = {8, 9};
  EXPECT_EQ(DrawSeeds(job, 20), tokens);
  job.output = {8};
  EXPECT_NE(DrawSeeds(job, 20), tokens);
}

// Rows and their neighbours.

// Logits in steps of 1/4, so that there are many ties, under assorted knobs.
std::vector<Job> AssortedJobs(int count, int vocab) {
  std::mt19937 random(vocab);
  const auto pick = [&](std::vector<float> choices) {
    return choices[random() % choices.size()];
  };
  const auto token = [&] { return static_cast<TokenId>(random() % vocab); };
  std::vector<Job> jobs(count);
  for (Job& job : jobs) {
    job.logits.resize(vocab);
    for (float& logit : job.logits) logit = 0.25F * (random() % 40) - 5;
    job.knobs = {.repetition_penalty = pick({1, 1.3}),
                 .frequency_penalty = pick({0, 0.5}),
                 .temperature = pick({0, 0.7, 1, 4}),
                 .top_k = static_cast<int32_t>(pick({0, 0, 2, 40})),
                 .top_p = pick({1, 0.37, 0.93}),
                 .min_p = pick({0, 0, 0.2}),
                 .seed = random() % 2 == 0 ? 0U : 42U};
    job.prompt = {token(), token()};
    job.output.resize(random() % 50);
    std::generate(job.output.begin(), job.output.end(), token);
    if (random() % 3 == 0) job.biases = {{token(), 6}};
    if (random() % 3 == 0) job.banned = {token()};
    job.top_logprobs = 3;
  }
  return jobs;
}

TEST_P(SamplingTest, ARowGivesTheSameBitsAloneAndInABatch) {
  const std::vector<Job> jobs = AssortedJobs(32, 1001);
  const std::vector<Outcome> together = Sample(jobs);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Outcome alone = SampleAlone(jobs[i]);
    EXPECT_EQ(alone.token, together[i].token);
    EXPECT_EQ(alone.report.logprob, together[i].report.logprob);
    EXPECT_EQ(alone.report.top_logprobs[2], together[i].report.top_logprobs[2]);
  }
}

void ExpectSameOutcome(const Outcome& actual, const Outcome& expected) {
  EXPECT_EQ(actual.token, expected.token);
  EXPECT_NEAR(actual.report.logprob, expected.report.logprob, 3e-6);
  ASSERT_EQ(actual.report.num_top, expected.report.num_top);
  for (int i = 0; i < expected.report.num_top; ++i) {
    EXPECT_EQ(actual.report.top_tokens[i], expected.report.top_tokens[i]);
    EXPECT_NEAR(actual.report.top_logprobs[i], expected.report.top_logprobs[i],
                3e-6);
  }
}

TEST_P(SamplingTest, TiesFarApartFallAsInTheReference) {
  for (const int vocab : {40, 1500, 20000}) {
    std::vector<Job> jobs = AssortedJobs(24, vocab);
    for (size_t i = 0; i < jobs.size(); ++i) {
      jobs[i].knobs.seed = i;
      jobs[i].top_logprobs = i % (kMaxTopLogprobs + 1);
    }
    const std::vector<Outcome> expected = SampleOnReference(jobs);
    const std::vector<Outcome> actual = Sample(jobs);
    for (size_t i = 0; i < jobs.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "row " << i << ", width " << vocab);
      ExpectSameOutcome(actual[i], expected[i]);
    }
  }
}

// The twin of a masked row has -inf in its logits instead.
TEST_P(SamplingTest, AMaskChangesTheDrawAndNotTheLogprobs) {
  for (const int vocab : {41, 1501, 20003}) {
    std::mt19937 random(vocab);
    std::vector<Job> jobs = AssortedJobs(24, vocab);
    const std::vector<Outcome> unmasked = Sample(jobs);
    std::vector<Job> twins = jobs;
    for (size_t i = 0; i < jobs.size(); ++i) {
      Job& job = jobs[i];
      if (i % 2 == 0) job.top_logprobs = kNoLogprobs;
      // The bits past the vocabulary mean nothing.
      job.mask.assign((vocab + 31) / 32, UINT32_MAX);
      const TokenId kept = i % 5 == 0 ? vocab - 1 : random() % vocab;
      const uint32_t one_in = std::array{2, 30, 5000}[i % 3];
      for (TokenId token = 0; token < vocab; ++token) {
        if (token == kept || random() % one_in == 0) continue;
        job.mask[token / 32] &= ~(1U << token % 32);
        twins[i].logits[token] = -kInfinity;
      }
    }
    const std::vector<Outcome> expected = SampleOnReference(twins);
    const std::vector<Outcome> actual = Sample(jobs);
    for (size_t i = 0; i < jobs.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "row " << i << ", width " << vocab);
      const auto& [token, report] = actual[i];
      EXPECT_TRUE(report.finite);
      ASSERT_EQ(token, expected[i].token);
      if (jobs[i].top_logprobs == kNoLogprobs) continue;
      const SampleReport& own = unmasked[i].report;
      EXPECT_EQ(report.top_tokens[0], own.top_tokens[0]);
      EXPECT_EQ(report.top_logprobs[2], own.top_logprobs[2]);
      EXPECT_NEAR(report.logprob - own.logprob,
                  jobs[i].logits[token] - jobs[i].logits[unmasked[i].token],
                  1e-5);
    }
  }
}

TEST_P(SamplingTest, AMaskBeatsBiasesAndBans) {
  const Job job = {.logits = {3, 2, 1, 0},
                   .biases = {{0, kHuge}},
                   .banned = {2},
                   .mask = {0b0100}};
  EXPECT_EQ(SetOf(DrawSeeds(job, 10)), TokenSet{2});
}

TEST_P(SamplingTest, AMaskHidesNoNanAndMayLeaveNothing) {
  for (const int32_t top_logprobs : {kNoLogprobs, 1}) {
    for (const std::vector<float>& logits :
         {std::vector{NAN, 1.0F}, {kInfinity, 1}, {1, -kInfinity}}) {
      const Outcome outcome = SampleAlone(
          {.logits = logits, .mask = {0b10}, .top_logprobs = top_logprobs});
      EXPECT_FALSE(outcome.report.finite);
      EXPECT_EQ(outcome.token, 0);
    }
  }
}

// More of them than CUDA's sampler can list.
TEST_P(SamplingTest, TopPEndsAmongThousandsOfNearlyEqualLogits) {
  std::vector<Job> jobs(8);
  for (size_t i = 0; i < jobs.size(); ++i) {
    for (int token = 0; token < 5000; ++token) {
      jobs[i].logits.push_back(0x1p-12F * (token % 3));
    }
    jobs[i].knobs = {.top_p = 0.45, .seed = i};
  }
  const std::vector<Outcome> expected = SampleOnReference(jobs);
  const std::vector<Outcome> actual = Sample(jobs);
  for (size_t i = 0; i < jobs.size(); ++i) {
    EXPECT_EQ(actual[i].token, expected[i].token) << "seed " << i;
  }
}

TEST_P(SamplingTest, ALongHistoryCountsEachTokenAfterItsBias) {
  // Token 1 ends at (1000 + 602) / 2 - 700 = 101, between its two rivals.
  Job job = {.logits = {100.5, 1000, 1600, 101.5},
             .knobs = {.repetition_penalty = 2,
                       .frequency_penalty = 1,
                       .temperature = 0},
             .prompt = std::vector<TokenId>(300, 1),
             .biases = {{1, 602}}};
  for (int i = 0; i < 700; ++i) job.output.insert(job.output.end(), {1, 2});
  EXPECT_EQ(SampleAlone(job).token, 3);
  job.banned = {3, 3};
  EXPECT_EQ(SampleAlone(job).token, 1);
}

TEST_P(SamplingTest, AGreedyRowNeedsNoHistory) {
  const Job job = {
      .logits = {1, 3, 2}, .knobs = {.temperature = 0}, .prompt = {}};
  EXPECT_EQ(SampleAlone(job).token, 1);
}

TEST_P(SamplingTest, PaddingWithImpossibleTokensChangesNoToken) {
  for (const int vocab : {1, 2, 15, 16, 17, 255, 256, 257, 1024}) {
    std::vector<Job> jobs = AssortedJobs(16, vocab);
    const std::vector<Outcome> plain = Sample(jobs);
    for (Job& job : jobs) job.logits.resize(vocab + 300, -kInfinity);
    const std::vector<Outcome> padded = Sample(jobs);
    for (size_t i = 0; i < jobs.size(); ++i) {
      EXPECT_TRUE(plain[i].report.finite);
      EXPECT_EQ(plain[i].token, padded[i].token) << vocab << " tokens";
    }
  }
}

TEST_P(SamplingTest, ARowThatIsNotFiniteFailsAlone) {
  constexpr int kVocab = 531;
  Job good = {.logits = std::vector<float>(kVocab), .top_logprobs = 1};
  good.logits[77] = 100;
  std::vector<Job> jobs;
  for (const float bad : {NAN, -NAN, kInfinity}) {
    for (const int token : {0, 300, kVocab - 1}) {
      jobs.insert(jobs.end(), 2, good);
      jobs.back().logits[token] = bad;
      jobs.back().knobs.temperature = token % 200 == 0 ? 0 : 1;
    }
  }
  jobs.insert(jobs.end(), 2, good);
  jobs.back().logits.assign(kVocab, -kInfinity);

  const std::vector<Outcome> outcomes = Sample(jobs);
  for (size_t i = 0; i < jobs.size(); ++i) {
    EXPECT_EQ(outcomes[i].report.finite, i % 2 == 0) << i;
    EXPECT_EQ(outcomes[i].token, i % 2 == 0 ? 77 : 0) << i;
  }
}

// Extremes.

TEST_P(SamplingTest, TinyTemperaturesAreGreedy) {
  Job job = {.logits = {20, -30, 25, 24.99, -kInfinity}};
  for (const float temperature : {0.0F, 1e-4F, 1e-30F, kTiny}) {
    for (const float top_p : {0.0F, 0.9F, 1.0F}) {
      job.knobs = {.temperature = temperature, .top_p = top_p, .min_p = 1e-9};
      EXPECT_EQ(SetOf(DrawSeeds(job, 20)), TokenSet{2}) << temperature;
    }
  }
}

TEST_P(SamplingTest, HugeTemperaturesAreUniformButKeepTheRanking) {
  Job job = {.logits = {20, -30, 25, -kInfinity, 3},
             .knobs = {.temperature = kHuge}};
  EXPECT_EQ(SetOf(DrawSeeds(job, 100)), (TokenSet{0, 1, 2, 4}));
  job.knobs.top_p = 0.4;
  EXPECT_EQ(SetOf(DrawSeeds(job, 100)), (TokenSet{0, 2}));
}

TEST_P(SamplingTest, TheLowestOfEqualIdsWins) {
  Job job = {.logits = std::vector<float>(1000, -1)};
  job.logits[999] = job.logits[600] = job.logits[300] = 2;
  for (const SamplingKnobs& knobs :
       {SamplingKnobs{.temperature = 0}, SamplingKnobs{.top_p = 0}}) {
    job.knobs = knobs;
    EXPECT_EQ(SetOf(DrawSeeds(job, 20)), TokenSet{300});
  }
}

TEST_P(SamplingTest, BothZerosAreOneLogit) {
  Job job = {.logits = {-1, -0.0F, 0, -0.0F}, .knobs = {.top_k = 1}};
  EXPECT_EQ(SetOf(DrawSeeds(job, 30)), (TokenSet{1, 2, 3}));
  job.knobs = {.top_p = 0};
  EXPECT_EQ(SetOf(DrawSeeds(job, 5)), TokenSet{1});
}

TEST_P(SamplingTest, ExtremePenaltiesStillLeaveAProperChoice) {
  const std::pair<SamplingKnobs, TokenSet> cases[] = {
      {{.repetition_penalty = kHuge}, {0, 2}},
      {{.repetition_penalty = kTiny}, {0}},
      {{.presence_penalty = kHuge}, {1}},
      {{.frequency_penalty = kHuge}, {1}},
      {{.frequency_penalty = -kHuge}, {0, 2}},
      {{.repetition_penalty = kTiny, .frequency_penalty = kHuge}, {1}},
  };
  for (const auto& [knobs, tokens] : cases) {
    const Job job = {.logits = {5, -5, 0, -kInfinity},
                     .knobs = knobs,
                     .prompt = {1},
                     .output = {0, 0, 2, 2, 3, 3}};
    EXPECT_EQ(SetOf(DrawSeeds(job, 50)), tokens);
  }
}

TEST_P(SamplingTest, BiasNeitherEmptiesARowNorRevivesAToken) {
  const Job job = {.logits = {-kHuge, -kInfinity, -kHuge},
                   .knobs = {.top_k = 1, .top_p = 0.9, .min_p = 0.5},
                   .biases = {{0, -kHuge}, {1, kHuge}, {2, -kHuge}}};
  EXPECT_EQ(SetOf(DrawSeeds(job, 50)), (TokenSet{0, 2}));
}

TEST_P(SamplingTest, BansAreIgnoredIfTheyLeaveNothing) {
  Job job = {.logits = {1, 2, -kInfinity, 0},
             .knobs = {.temperature = 0},
             .biases = {{3, 5}},
             .banned = {1, 3}};
  EXPECT_EQ(SampleAlone(job).token, 0);
  job.banned = {0, 1, 3};
  EXPECT_EQ(SampleAlone(job).token, 3);
}

// Logprobs.

TEST_P(SamplingTest, LogprobsAreFiniteWhereverLogitsAre) {
  const Job job = {.logits = {-200, kHuge, -kHuge, 0, -kInfinity, 1e30},
                   .knobs = {.top_k = 1},
                   .top_logprobs = 5};
  const SampleReport report = SampleAlone(job).report;
  EXPECT_EQ(report.logprob, 0);
  ASSERT_EQ(report.num_top, 5);
  EXPECT_EQ(std::vector(report.top_tokens, report.top_tokens + 5),
            (std::vector{1, 5, 3, 0, 2}));
  for (int i = 0; i < 5; ++i)
    EXPECT_TRUE(std::isfinite(report.top_logprobs[i]));
}

TEST_P(SamplingTest, ScoringReportsTheGivenTokenWhateverTheKnobs) {
  const Job job = {.logits = {0, -500, std::log(3.0F)},
                   .knobs = {.repetition_penalty = 2, .top_k = 1},
                   .prompt = {2, 0, 1},
                   .banned = {1},
                   .top_logprobs = 1,
                   .score_only = true};
  const auto [token, report] = SampleAlone(job);
  EXPECT_EQ(token, 1);
  EXPECT_FLOAT_EQ(report.logprob, -500 - std::log(4.0F));
  ASSERT_EQ(report.num_top, 1);
  EXPECT_EQ(report.top_tokens[0], 2);
  EXPECT_NEAR(report.top_logprobs[0], std::log(0.75), 1e-6);
}

}  // namespace
}  // namespace quire::kernels
