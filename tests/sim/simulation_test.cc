// Runs simulations of one seed after another. QUIRE_SIM_STEPS says for how many
// steps in all, and QUIRE_SIM_SEED from which seed.

#include "tests/sim/simulation.h"

#include <cstdlib>
#include <iostream>
#include <string>

#include "gtest/gtest.h"

namespace quire::scheduler {
namespace {

int64_t Setting(const char* variable, int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoll(text);
}

TEST(SimulationTest, AnswersEqualSoloRunsAndSharesAreFair) {
  const int64_t steps = Setting("QUIRE_SIM_STEPS", QUIRE_SIM_DEFAULT_STEPS);
  Coverage coverage;
  for (int64_t seed = Setting("QUIRE_SIM_SEED", 0); coverage["steps"] < steps;
       ++seed) {
    SCOPED_TRACE(testing::Message() << "QUIRE_SIM_STEPS=1 QUIRE_SIM_SEED="
                                    << seed << " replays this");
    EXPECT_NO_THROW(Simulate(seed, &coverage));
    if (!HasFailure()) {
      EXPECT_NO_THROW(SimulateContest(seed, &coverage));
    }
    if (HasFailure()) return;
  }
  for (const auto& [event, count] : coverage) {
    std::cout << count << " " << event << "\n";
    // One run, as in a replay, need not meet everything.
    EXPECT_TRUE(count > 0 || steps == 1) << "no " << event;
  }
}

TEST(SimulationTest, ASeedReplaysARun) {
  Coverage first;
  Coverage second;
  EXPECT_EQ(Simulate(7, &first), Simulate(7, &second));
  EXPECT_EQ(SimulateContest(7, &first), SimulateContest(7, &second));
  EXPECT_EQ(first, second);
  EXPECT_NE(Simulate(7, &first), Simulate(8, &second));
}

}  // namespace
}  // namespace quire::scheduler
