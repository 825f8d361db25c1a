#ifndef QUIRE_TESTS_SIM_SIMULATION_H_
#define QUIRE_TESTS_SIM_SIMULATION_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/step/plan.h"

namespace quire::scheduler {

inline constexpr std::array kPolicies = {"fifo", "prefill_first", "priority"};

// How often runs met each thing that they are meant to exercise.
using Coverage = std::map<std::string, int64_t>;

// Drives the real scheduler core against fake workers, under random arrivals,
// endings, pauses, pressure, accepted drafts, late results, late masks and
// worker loss. Then it stops the faults and requires a clean drain. What is
// wrong fails the current test. Returns the plans, which depend on `seed`
// alone.
std::vector<StepPlan> Simulate(uint32_t seed, Coverage* coverage);

// The same for one contest between clients, in which nobody may starve or be
// kept from a fair share.
std::vector<StepPlan> SimulateContest(uint32_t seed, Coverage* coverage);

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SIM_SIMULATION_H_
