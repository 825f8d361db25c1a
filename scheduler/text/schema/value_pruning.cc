#include <algorithm>
#include <unordered_set>

#include "scheduler/text/schema/value_graph.h"

namespace quire::scheduler::lark {
namespace {

// The sets that are known to have a finite value.
using Finite = std::unordered_set<const ValueSet*>;

// Each of these keeps only what is finite, and returns whether a value is left.

bool Prune(ArraySet& array, const Finite& finite) {
  const auto limit = [&array](size_t size) {
    array.size.Intersect({0, static_cast<int64_t>(size)});
  };
  if (!array.distinct_items.empty()) limit(array.distinct_items.size());
  if (!finite.contains(array.other_items)) limit(array.first_items.size());
  for (size_t i = 0; i < array.first_items.size(); ++i) {
    if (!finite.contains(array.first_items[i])) limit(i);
  }
  return !array.size.empty();
}

bool Prune(ObjectSet& object, const Finite& finite) {
  int64_t num_required = 0;
  for (const ObjectSet::Member& member : object.members) {
    if (!member.is_required) continue;
    if (!finite.contains(member.value)) return false;
    ++num_required;
  }
  const auto is_dead = [&](const auto& part) {
    return !finite.contains(part.value);
  };
  std::erase_if(object.members, is_dead);
  std::erase_if(object.others, is_dead);
  Range possible = {num_required, std::ssize(object.members) +
                                      (object.others.empty() ? 0 : 1)};
  possible.Intersect(object.size);
  return !possible.empty();
}

bool HasFiniteValue(const ValueSet& set, const Finite& finite, Effort& effort) {
  return !set.constants.empty() || !set.numbers.empty() ||
         !set.strings.empty() ||
         std::ranges::any_of(set.arrays,
                             [&](ArraySet copy) {
                               effort.Spend(1 + copy.first_items.size());
                               return Prune(copy, finite);
                             }) ||
         std::ranges::any_of(set.objects, [&](ObjectSet copy) {
           effort.Spend(1 + copy.members.size() * (1 + copy.others.size()));
           return Prune(copy, finite);
         });
}

template <typename Container>
void PruneAll(std::vector<Container>& containers, const Finite& finite) {
  std::vector<Container> kept;
  for (Container& container : containers) {
    if (Prune(container, finite)) kept.push_back(std::move(container));
  }
  containers = std::move(kept);
}

}  // namespace

void PruneValueGraph(std::deque<ValueSet>& sets, Effort& effort) {
  Finite finite;
  for (bool grew = true; grew;) {
    grew = false;
    // A set mostly refers to later ones, so few rounds are needed.
    for (auto set = sets.rbegin(); set != sets.rend(); ++set) {
      if (!effort.Spend(1)) return;
      if (!finite.contains(&*set) && HasFiniteValue(*set, finite, effort)) {
        finite.insert(&*set);
        grew = true;
      }
    }
  }
  for (ValueSet& set : sets) {
    PruneAll(set.arrays, finite);
    PruneAll(set.objects, finite);
  }
}

}  // namespace quire::scheduler::lark
