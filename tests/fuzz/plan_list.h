// The input of the step_plans target: plans in their wire form, with separators
// between them. Unlike a length, a separator survives a change of a plan's
// size.

#ifndef QUIRE_TESTS_FUZZ_PLAN_LIST_H_
#define QUIRE_TESTS_FUZZ_PLAN_LIST_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "proto/step_codec.h"
#include "tests/fuzz/harness.h"

namespace quire::fuzz {

inline constexpr std::string_view kPlanSeparator = "\xFE\xED";

// Leaves out those that do not decode.
inline std::vector<StepPlan> DecodePlans(std::string_view input) {
  std::vector<StepPlan> plans;
  while (!input.empty()) {
    const std::string_view bytes = input.substr(0, input.find(kPlanSeparator));
    input.remove_prefix(
        std::min(bytes.size() + kPlanSeparator.size(), input.size()));
    worker_protocol::Plan wire;
    if (!wire.ParseFromArray(bytes.data(), bytes.size())) continue;
    absl::StatusOr<StepPlan> plan = DecodePlan(wire);
    if (Accepted(plan.status())) plans.push_back(*std::move(plan));
  }
  return plans;
}

inline std::string EncodePlans(const std::vector<StepPlan>& plans) {
  std::string bytes;
  for (const StepPlan& plan : plans) {
    worker_protocol::Plan wire;
    EncodePlan(plan, &wire);
    bytes.append(wire.SerializeAsString()).append(kPlanSeparator);
  }
  return bytes;
}

}  // namespace quire::fuzz

#endif  // QUIRE_TESTS_FUZZ_PLAN_LIST_H_
