#include "scheduler/text/schema/alternatives.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace quire::scheduler::lark {
namespace {

constexpr int kMaxNesting = 64;
constexpr int kMaxLookahead = 3;
constexpr size_t kMaxAlternatives = 4096;
// Each alternative that is kept slows every mask within the value.
constexpr size_t kMaxWaysKept = 16;

size_t Cost(const Alternative& alternative) {
  return 2 + (alternative.parts.size() + alternative.exclusions.size()) / 2;
}

std::vector<const Schema*> Excluded(const Alternative::Exclusion& exclusion,
                                    Effort& effort) {
  if (!exclusion.chosen) return {exclusion.owner->negated};
  if (!effort.Spend(exclusion.owner->one_of.size() / 16)) return {};
  std::vector<const Schema*> others = exclusion.owner->one_of;
  others.erase(others.begin() + static_cast<ptrdiff_t>(*exclusion.chosen));
  return others;
}

}  // namespace

Range Alternative::Intersection(Range Schema::*member) const {
  Range range;
  for (const Schema* part : parts) range.Intersect(part->*member);
  return range;
}

Interval Alternative::interval() const {
  Interval result;
  for (const Schema* part : parts) result.Intersect(part->interval);
  return result;
}

Conjunction Alternative::ForProperty(std::string_view name, bool strictly,
                                     Effort& effort) const {
  Conjunction result;
  for (const Schema* part : parts) {
    if (effort.ok()) part->AddForProperty(name, strictly, result, effort);
  }
  return result;
}

Conjunction Alternative::ForItem(size_t index) const {
  Conjunction result;
  for (const Schema* part : parts) part->AddForItem(index, result);
  return result;
}

std::vector<Alternative> Expander::Expand(const Conjunction& schemas,
                                          Scope scope) {
  Alternatives open(1);
  for (const Schema* schema : schemas) Apply(*schema, scope, 0, open);
  Alternatives result;
  for (Alternative& alternative : open) {
    FindConstants(alternative, scope);
    if (alternative.types == 0) continue;
    if (alternative.exclusions.empty() || !scope.strictly) {
      result.push_back(std::move(alternative));
    } else {
      Exclude(std::move(alternative), scope, result);
    }
  }
  return result;
}

void Expander::Apply(const Schema& schema, Scope scope, int nesting,
                     Alternatives& alternatives) {
  if (nesting > kMaxNesting) {
    effort_.Fail("has a `$ref` that loops, or is nested too deeply, at {}",
                 Excerpt(schema.path));
  }
  for (Alternative& alternative : alternatives) {
    effort_.Spend(Cost(alternative));
    alternative.types &= schema.types;
    if (std::ranges::count(alternative.parts, &schema) > 0) continue;
    alternative.parts.push_back(&schema);
    if (schema.negated != nullptr) {
      alternative.exclusions.push_back({&schema, std::nullopt});
    }
  }
  std::erase_if(alternatives, [this](const Alternative& alternative) {
    return alternative.types == 0 || !effort_.ok();
  });
  if (alternatives.empty()) return;
  for (const Schema* part : schema.all_of) {
    Apply(*part, scope, nesting + 1, alternatives);
  }
  if (schema.optional_part != nullptr && scope.strictly) {
    Apply(*schema.optional_part, scope, nesting + 1, alternatives);
  }
  Branch(schema, /*exclusive=*/false, scope, nesting, alternatives);
  Branch(schema, /*exclusive=*/true, scope, nesting, alternatives);
  if (!schema.properties_come_last) return;
  for (Alternative& alternative : alternatives) {
    std::erase(alternative.parts, &schema);
    alternative.parts.push_back(&schema);
  }
}

void Expander::Branch(const Schema& owner, bool exclusive, Scope scope,
                      int nesting, Alternatives& alternatives) {
  const std::vector<const Schema*>& options =
      exclusive ? owner.one_of : owner.any_of;
  if (options.empty()) return;
  // Several choices multiply, so the combinations that cannot be are dropped.
  const bool multiplies = alternatives.size() > 1;
  Alternatives result;
  for (size_t i = 0; i < options.size() && effort_.ok(); ++i) {
    Alternatives chosen = alternatives;
    Apply(*options[i], scope, nesting + 1, chosen);
    for (Alternative& alternative : chosen) {
      if (exclusive) alternative.exclusions.push_back({&owner, i});
      if (multiplies && !MayHaveValues(alternative, {false, scope.depth})) {
        continue;
      }
      if (multiplies) effort_.Hold(16 * Cost(alternative));
      result.push_back(std::move(alternative));
    }
    if (result.size() > kMaxAlternatives) {
      effort_.Fail("has too many alternatives at {}", Excerpt(owner.path));
    }
  }
  alternatives = std::move(result);
}

void Expander::FindConstants(Alternative& alternative, Scope scope) {
  const auto lister = std::ranges::find_if(
      alternative.parts,
      [](const Schema* part) { return part->constants != nullptr; });
  if (lister == alternative.parts.end()) return;
  const auto passes = [&](const Json& value) {
    const Verdict bad = scope.strictly ? Verdict::kMaybe : Verdict::kNo;
    for (const Schema* part : alternative.parts) {
      if (part->JudgeLocally(value, effort_) <= bad) return false;
    }
    const Verdict met = scope.strictly ? Verdict::kMaybe : Verdict::kYes;
    for (const Alternative::Exclusion& exclusion : alternative.exclusions) {
      for (const Schema* schema : Excluded(exclusion, effort_)) {
        if (schema->Judge(value, effort_) >= met) return false;
      }
    }
    return true;
  };
  std::vector<const Json*>& constants = alternative.constants.emplace();
  for (const Json* value : (*lister)->constants->list) {
    if (!effort_.ok()) break;
    if (passes(*value)) constants.push_back(value);
  }
  if (constants.empty()) alternative.types = 0;
  alternative.exclusions.clear();
}

// Searches depth first, choosing a way to fail each excluded schema in turn.
void Expander::Exclude(Alternative alternative, Scope scope,
                       Alternatives& result) {
  struct State {
    Alternative alternative;
    std::vector<const Schema*> to_fail;
  };
  const Alternative::Exclusion first = alternative.exclusions[0];
  const size_t size_before = result.size();
  const size_t lost_before = lost_ways_;
  std::vector<State> stack;
  if (MayHaveValues(alternative, {false, scope.depth})) {
    stack.push_back({std::move(alternative), {}});
  }
  while (!stack.empty() && effort_.ok() &&
         result.size() < size_before + (scope.depth == 0 ? kMaxWaysKept : 1)) {
    State state = std::move(stack.back());
    stack.pop_back();
    Alternative& current = state.alternative;
    for (const auto& exclusion : std::exchange(current.exclusions, {})) {
      std::ranges::copy(Excluded(exclusion, effort_),
                        std::back_inserter(state.to_fail));
    }
    while (!state.to_fail.empty() && effort_.ok() &&
           !MayOverlap(current, *state.to_fail.back(), scope)) {
      state.to_fail.pop_back();
    }
    if (state.to_fail.empty()) {
      FindConstants(current, scope);
      if (current.types != 0) result.push_back(std::move(current));
      continue;
    }
    const Schema& excluded = *state.to_fail.back();
    state.to_fail.pop_back();
    const Ways& own = WaysToFail(excluded);
    if (!own.is_complete) ++lost_ways_;
    std::vector<const Schema*> ways = own.list;
    std::ranges::copy(WaysToFailByName(excluded, current),
                      std::back_inserter(ways));
    for (size_t i = ways.size(); i-- > 0 && effort_.ok();) {
      Alternatives failing = {current};
      Apply(*ways[i], scope, 0, failing);
      for (Alternative& next : failing) {
        if (MayHaveValues(next, scope) &&
            effort_.Hold(16 * Cost(next) + 8 * state.to_fail.size())) {
          stack.push_back({std::move(next), state.to_fail});
        }
      }
    }
  }
  if (scope.depth == 0 && result.size() == size_before &&
      lost_ways_ > lost_before) {
    pool_.Refuse(first.chosen ? "oneOf" : first.owner->negating_keyword,
                 *first.owner,
                 first.chosen ? "cannot be enforced: its alternatives overlap"
                              : "cannot be enforced");
  }
}

bool Expander::MayHaveValues(Alternative& alternative, Scope scope) {
  if (!effort_.Spend(Cost(alternative))) return false;
  if (std::ranges::any_of(alternative.parts, &Schema::constants)) {
    Alternative copy = alternative;
    FindConstants(copy, scope);
    return copy.types != 0;
  }
  Types& types = alternative.types;
  if (alternative.interval().empty()) types &= ~kNumber;
  if (alternative.Intersection(&Schema::length).empty()) types &= ~kString;
  if (alternative.Intersection(&Schema::num_properties).empty()) {
    types &= ~kObject;
  }
  const Range num_items = alternative.Intersection(&Schema::num_items);
  if (num_items.empty()) types &= ~kArray;
  const Scope inner = {scope.strictly, scope.depth + 1};
  for (int64_t i = 0; i < std::min<int64_t>(num_items.min, 8); ++i) {
    if ((types & kArray) != 0 &&
        !MayHaveValues(alternative.ForItem(i), inner)) {
      types &= ~kArray;
    }
  }
  for (const Schema* part : alternative.parts) {
    for (const std::string_view name : part->required) {
      if ((types & kObject) == 0) break;
      if (!MayHaveValues(alternative.ForProperty(name, scope.strictly, effort_),
                         inner)) {
        types &= ~kObject;
      }
    }
  }
  return types != 0;
}

bool Expander::MayHaveValues(const Conjunction& schemas, Scope scope) {
  if (!effort_.Spend(4)) return false;
  if (schemas.empty() || scope.depth > kMaxLookahead) return true;
  const auto [entry, is_new] =
      outlooks_.try_emplace({schemas, scope.strictly, scope.depth});
  Outlook& outlook = entry->second;
  if (is_new && effort_.Hold(128 + 8 * schemas.size())) {
    const size_t lost_before = lost_ways_;
    Alternatives alternatives = Expand(schemas, scope);
    outlook.has_values =
        std::ranges::any_of(alternatives, [&](Alternative& alternative) {
          return MayHaveValues(alternative, scope);
        });
    outlook.lost_ways = lost_ways_ > lost_before;
  }
  if (outlook.lost_ways) ++lost_ways_;
  return outlook.has_values;
}

bool Expander::MayOverlap(const Alternative& alternative, const Schema& schema,
                          Scope scope) {
  scope.strictly = false;
  Alternatives both = {alternative};
  Apply(schema, scope, 0, both);
  return std::ranges::any_of(both, [&](Alternative& overlap) {
    return MayHaveValues(overlap, scope);
  });
}

}  // namespace quire::scheduler::lark
