#include "scheduler/core/token_budget.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <tuple>
#include <utility>

#include "common/rounding.h"

namespace quire::scheduler {
namespace {

// A sequence's tenant, priority, connection and request. The last is 0 for the
// requests with few choices, which draw on one share in the policy's order.
using Path = std::array<uint64_t, 4>;
constexpr size_t kPriorityDepth = 1;

Path PathOf(const Sequence& sequence) {
  const Share& request = sequence.share();
  return {static_cast<uint64_t>(sequence.tenant()),
          static_cast<uint64_t>(request.priority),
          sequence.request().client.connection,
          request.Divisible(request.slots) ? request.turn.serial : 0};
}

struct Entry {
  Path path;
  size_t place = 0;  // In the policy's order.
  const Sequence* sequence = nullptr;
};

// The entries that are alike to some depth of their paths.
struct Group {
  std::span<const Entry> entries;
  int64_t wanted = 0;
  size_t first_place = 0;
  int64_t last_step = -1;  // The last that had a chunk of it.
  int32_t granted = 0;
};

std::vector<Group> GroupsOf(std::span<const Entry> entries, size_t depth) {
  std::vector<Group> groups;
  for (const Entry& entry : entries) {
    if (groups.empty() ||
        groups.back().entries[0].path[depth] != entry.path[depth]) {
      groups.push_back({.entries = {&entry, 0}, .first_place = entry.place});
    }
    Group& group = groups.back();
    group.entries = {group.entries.data(), group.entries.size() + 1};
    group.wanted += entry.sequence->NumWanted();
    group.first_place = std::min(group.first_place, entry.place);
    group.last_step =
        std::max(group.last_step, entry.sequence->standing().planned_in());
  }
  return groups;
}

void GrantInOrder(std::span<Group> groups, int32_t left) {
  std::ranges::sort(groups, {}, &Group::first_place);
  for (Group& group : groups) {
    group.granted = static_cast<int32_t>(std::min<int64_t>(group.wanted, left));
    left -= group.granted;
  }
}

void GrantEqually(std::span<Group> groups, int32_t left) {
  std::ranges::sort(groups, {}, &Group::wanted);
  for (; !groups.empty() && groups[0].wanted * std::ssize(groups) <= left;
       groups = groups.subspan(1)) {
    groups[0].granted = static_cast<int32_t>(groups[0].wanted);
    left -= groups[0].granted;
  }
  // The odd tokens go to those that have gone longest without any.
  std::ranges::sort(groups, {}, [](const Group& group) {
    return std::pair(group.last_step, group.first_place);
  });
  for (; !groups.empty(); groups = groups.subspan(1)) {
    groups[0].granted = DivideUp(left, static_cast<int32_t>(groups.size()));
    left -= groups[0].granted;
  }
}

void GrantWithinShare(std::span<const Entry> entries, TokenBudget budget,
                      std::vector<int32_t>* grants) {
  for (const Entry& entry : entries) {
    const int32_t wanted = entry.sequence->NumWanted();
    const int32_t granted = budget.Allowance(wanted);
    if (granted > 0) budget.NoteTurn(wanted);
    budget.Spend(granted);
    (*grants)[entry.sequence->slot()] = granted;
  }
  for (const Entry& entry : entries) {
    int32_t& granted = (*grants)[entry.sequence->slot()];
    const int32_t more =
        std::min(entry.sequence->NumWanted() - granted, budget.left());
    granted += more;
    budget.Spend(more);
  }
}

void Divide(std::span<const Entry> entries, size_t depth, int32_t num_tokens,
            const StepLimits& limits, std::vector<int32_t>* grants) {
  if (entries.size() == 1 || depth == std::tuple_size_v<Path>) {
    GrantWithinShare(entries, TokenBudget(num_tokens, limits), grants);
    return;
  }
  std::vector<Group> groups = GroupsOf(entries, depth);
  if (depth == kPriorityDepth) {
    GrantInOrder(groups, num_tokens);
  } else {
    GrantEqually(groups, num_tokens);
  }
  for (const Group& group : groups) {
    Divide(group.entries, depth + 1, group.granted, limits, grants);
  }
}

}  // namespace

int32_t TokenBudget::Allowance(int32_t remaining) const {
  if (remaining > longest_allowed_.value_or(remaining)) return 0;
  return IsLong(remaining) ? DivideUp(left_, 2) : std::min(remaining, left_);
}

bool SpanShares(std::span<Sequence* const> sequences) {
  return std::ranges::any_of(sequences, [&](const Sequence* sequence) {
    Path path = PathOf(*sequence);
    const Path first = PathOf(*sequences[0]);
    // One client's priorities are the policy's business.
    path[kPriorityDepth] = first[kPriorityDepth];
    return path != first;
  });
}

std::vector<int32_t> DivideBudget(std::span<Sequence* const> sequences,
                                  int32_t num_tokens,
                                  const StepLimits& limits) {
  std::vector<Entry> entries;
  entries.reserve(sequences.size());
  for (const Sequence* sequence : sequences) {
    entries.push_back({PathOf(*sequence), entries.size(), sequence});
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return std::tie(a.path, a.place) < std::tie(b.path, b.place);
  });
  std::vector<int32_t> grants(limits.max_seqs);
  Divide(entries, 0, num_tokens, limits, &grants);
  return grants;
}

}  // namespace quire::scheduler
