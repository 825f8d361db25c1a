// Routing, and running the chosen experts.

#include <cmath>
#include <set>
#include <vector>

#include "tests/kernels/experts_case.h"
#include "tests/kernels/rounding_error.h"

namespace quire::kernels {
namespace {

using Ints = std::vector<int>;
using Floats = std::vector<float>;
using Choices = std::vector<ExpertChoice>;

struct Routes {
  Ints experts;
  Floats weights;
};

Routes Route(TestDevice& device, const RoutingRule& rule, const Floats& logits,
             const std::vector<int64_t>& slots = {}) {
  const MatrixView view = device.PutMatrix(logits, rule.experts);
  const int count = view.rows * rule.choices();
  ExpertChoice* const choices = device.Put(Choices(count, {-7, 7}));
  device->Route(
      {view, rule, slots.empty() ? nullptr : device.Put(slots), choices});
  Routes routes;
  for (const auto [expert, weight] : device.Get(choices, count)) {
    routes.experts.push_back(expert);
    routes.weights.push_back(weight);
  }
  return routes;
}

Floats Logs(Floats values) {
  for (float& value : values) value = std::log(value);
  return values;
}

class RouteTest : public BackendTest {
 protected:
  TestDevice device{GetParam()};
  TestDevice reference{ReferenceKind()};
};

TEST_P(RouteTest, GivesKnownAnswers) {
  const Floats logits = Logs({0.3F, 0.02F, 0.05F, 0.4F, 0.2F, 0.03F});
  const auto expect = [&](const RoutingRule& rule, const Routes& expected) {
    for (TestDevice* each : {&device, &reference}) {
      const Routes routes = Route(*each, rule, logits);
      EXPECT_EQ(routes.experts, expected.experts);
      EXPECT_TRUE(AllNear(routes.weights, expected.weights, 1e-6F));
    }
  };
  expect({.experts = 6, .top_k = 3}, {{3, 0, 4}, {0.4F, 0.3F, 0.2F}});
  expect({.experts = 6, .top_k = 2, .renormalize = true},
         {{3, 0}, {4.0F / 7, 3.0F / 7}});
  expect({.experts = 6, .top_k = 1, .shared = 2, .scale = 16},
         {{3, 6, 7}, {6.4F, 1, 1}});
  expect({.experts = 6, .top_k = 3, .groups = 3, .top_groups = 2},
         {{3, 0, 2}, {0.4F, 0.3F, 0.05F}});
}

TEST_P(RouteTest, TheLowerIndexWinsATie) {
  EXPECT_EQ(
      Route(device, {.experts = 5, .top_k = 3}, {-0.0F, 1, 0, 1, 0}).experts,
      Ints({1, 3, 0}));
  EXPECT_EQ(Route(device, {.experts = 70, .top_k = 3}, Floats(70, 2)).experts,
            Ints({0, 1, 2}));
  EXPECT_EQ(
      Route(device, {.experts = 6, .top_k = 2, .groups = 3}, {0, 0, 1, 5, 5, 4})
          .experts,
      Ints({3, 2}));
}

TEST_P(RouteTest, MatchesTheReference) {
  for (const RoutingRule& rule : std::vector<RoutingRule>{
           {.experts = 1, .top_k = 1},
           {.experts = 8, .top_k = 2, .renormalize = true},
           {.experts = 33, .top_k = 32},
           {.experts = 128, .top_k = 8, .renormalize = true},
           {160, 6, 2, 8, 3, false, 16},
           {992, 9, 23, 32, 31, true, 2.5F}}) {
    // Far from zero, and coarse enough to tie.
    Floats logits = RandomValues(11 * rule.experts, rule.experts, 24);
    for (float& logit : logits) logit = 200 + std::round(logit) / 4;
    const Routes actual = Route(device, rule, logits);
    const Routes expected = Route(reference, rule, logits);
    EXPECT_EQ(actual.experts, expected.experts) << rule.experts;
    EXPECT_TRUE(AllNear(actual.weights, expected.weights, 1e-5F));
  }
}

TEST_P(RouteTest, ChoosesDistinctRealExpertsWhateverTheLogits) {
  const RoutingRule rule = {40, 6, 0, 4, 2, true};
  for (const float odd : {NAN, -NAN, INFINITY, -INFINITY}) {
    for (const int step : {1, 2, 39}) {
      Floats logits = RandomValues(rule.experts, step);
      for (int i = 0; i < rule.experts; i += step) logits[i] = odd;
      const Routes routes = Route(device, rule, logits);
      EXPECT_EQ(routes.experts, Route(reference, rule, logits).experts);
      const std::set<int> used(routes.experts.begin(), routes.experts.end());
      EXPECT_EQ(used.size(), rule.top_k);
      EXPECT_GE(*used.begin(), 0);
      EXPECT_LT(*used.rbegin(), rule.experts);
      for (const float weight : routes.weights) {
        EXPECT_EQ(std::isnan(weight), odd != -INFINITY || step == 1);
      }
    }
  }
}

TEST_P(RouteTest, PaddingChoosesNoExpert) {
  for (TestDevice* each : {&device, &reference}) {
    EXPECT_EQ(Route(*each, {.experts = 2, .top_k = 1, .shared = 1},
                    {NAN, 0, 1, 2, 3, 4}, {-1, 0, -1})
                  .experts,
              Ints({kNoExpert, kNoExpert, 1, 2, kNoExpert, kNoExpert}));
  }
}

QUIRE_TEST_EVERY_BACKEND(RouteTest);

class ExpertsTest : public BackendTest {
 protected:
  // Both the gated values and an expert's result may be rounded.
  float Tolerance() const {
    return 1e-5F + 4 * RoundingError(device->activation_dtype());
  }

  // `choose` makes the choices, given the case.
  template <typename Choose>
  void ExpectReference(const ExpertLimits& sizes, int tokens, Choose choose,
                       ActivationKind activation = ActivationKind::kSilu) {
    const ExpertsCase actual(device, sizes, tokens);
    const ExpertsCase expected(reference, sizes, tokens);
    const Floats in = actual.RandomInputs(tokens);
    const Choices choices = choose(actual);
    EXPECT_TRUE(AllNear(actual.Run(in, choices, activation),
                        expected.Run(in, choices, activation), Tolerance()))
        << tokens << " tokens, " << sizes.count << " experts of "
        << sizes.hidden << " x " << sizes.width;
  }

  void ExpectReferenceAtRandom(const ExpertLimits& sizes, int tokens) {
    ExpectReference(sizes, tokens, [&](const ExpertsCase& test) {
      return test.RandomChoices(tokens, sizes.count);
    });
  }

  TestDevice device{GetParam()};
  TestDevice reference{ReferenceKind()};
};

TEST_P(ExpertsTest, MatchesTheReferenceWithFewRowsAnExpert) {
  ExpectReferenceAtRandom({1, 1, 8, 1}, 1);
  ExpectReferenceAtRandom({4, 2, 72, 37}, 31);
  ExpectReferenceAtRandom({130, 8, 16, 8}, 5);
  // Deep enough for a pipeline of tiles to wrap round, in either product.
  ExpectReferenceAtRandom({3, 2, 456, 10}, 2);
  ExpectReferenceAtRandom({3, 2, 8, 459}, 2);
  if (!GetParam().is_cuda) ExpectReferenceAtRandom({5, 3, 13, 7}, 9);
}

TEST_P(ExpertsTest, MatchesTheReferenceWithManyRowsAnExpert) {
  ExpectReferenceAtRandom({3, 2, 264, 67}, 40);
  ExpectReferenceAtRandom({2, 1, 8, 262}, 37);
  ExpectReferenceAtRandom({5, 4, 8, 3}, 300);
}

TEST_P(ExpertsTest, TakesGroupsOfEverySizeAndEmptyOnes) {
  const Ints sizes = {0, 1, 16, 17, 0, 0, 33, 64, 65, 81, 97, 128, 129, 0};
  Choices choices;
  for (int turn = 0; turn < 129; ++turn) {
    for (int expert = 0; expert < std::ssize(sizes); ++expert) {
      if (turn < sizes[expert]) choices.push_back({expert, 1});
    }
  }
  for (const auto kind : {ActivationKind::kGeluTanh, ActivationKind::kGelu}) {
    ExpectReference(
        {static_cast<int>(sizes.size()), 1, 16, 9}, choices.size(),
        [&](const ExpertsCase&) { return choices; }, kind);
  }
}

TEST_P(ExpertsTest, TakesAllTokensOnOneExpert) {
  for (const int tokens : {50, 260}) {
    ExpectReference({9, 1, 24, 16}, tokens, [&](const ExpertsCase&) {
      return Choices(tokens, {8, 0.5F});
    });
  }
}

TEST_P(ExpertsTest, PaddingGivesZerosAndSpoilsNothing) {
  const ExpertLimits sizes = {4, 2, 24, 12};
  for (const int tokens : {3, 40}) {
    const ExpertsCase test(device, sizes, tokens);
    Floats in = test.RandomInputs(tokens);
    Choices choices = test.RandomChoices(tokens, sizes.count);
    Floats expected = test.Run(in, choices);
    std::fill_n(&in[sizes.hidden], sizes.hidden, NAN);
    std::fill_n(&choices[2], 2, ExpertChoice{});
    std::fill_n(&expected[sizes.hidden], sizes.hidden, 0);
    EXPECT_EQ(test.Run(in, choices), expected);
    EXPECT_EQ(test.Run(in, Choices(choices.size())), Floats(in.size(), 0));
  }
}

TEST_P(ExpertsTest, AnExpertThatIsNotChosenHasNoEffect) {
  const ExpertLimits sizes = {4, 2, 24, 13};
  for (const int tokens : {3, 40}) {
    const ExpertsCase sound(device, sizes, tokens);
    const ExpertsCase spoiled(device, sizes, tokens, {2, 3});
    const Floats in = sound.RandomInputs(tokens);
    const Choices choices = sound.RandomChoices(tokens, 2);
    EXPECT_EQ(spoiled.Run(in, choices), sound.Run(in, choices));
  }
}

TEST_P(ExpertsTest, ATokenHasTheSameBitsInAnyBatchOnAnyThreads) {
  constexpr int kTokens = 90;
  const ExpertLimits sizes = {6, 4, 136, 72};
  for (const DType dtype : GetParam().product_dtypes) {
    TestDevice crowded(GetParam(), dtype, 3);
    TestDevice lonely(GetParam(), dtype, 1);
    const ExpertsCase whole(crowded, sizes, kTokens);
    const ExpertsCase part(lonely, sizes, kTokens);
    const Floats in = whole.RandomInputs(kTokens);
    const Choices choices = whole.RandomChoices(kTokens, sizes.count);
    const Floats out = whole.Run(in, choices);
    for (const auto& [first, count] : {std::pair(89, 1), std::pair(13, 7)}) {
      const auto rows = [&](const auto& all) {
        const int size = all.size() / kTokens;
        return std::vector(all.begin() + first * size,
                           all.begin() + (first + count) * size);
      };
      EXPECT_EQ(part.Run(rows(in), rows(choices)), rows(out)) << first;
    }
  }
}

QUIRE_TEST_EVERY_BACKEND(ExpertsTest);

}  // namespace
}  // namespace quire::kernels
