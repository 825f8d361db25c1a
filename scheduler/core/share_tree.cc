#include "scheduler/core/share_tree.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "common/rounding.h"

namespace quire::scheduler {
namespace {

using Level = Share::Level;

// A request's first few choices count as one. They share their prompt's blocks,
// so a batch whose requests ran a choice at a time would fit far fewer.
constexpr int32_t kSlotsPerRequestUnit = 32;

bool DueBefore(const Share& a, const Share& b) {
  return std::tie(a.rank->due, a.rank->serial) <
         std::tie(b.rank->due, b.rank->serial);
}

// The most urgent child goes first, unless the one with the fewest slots has
// waited long enough to make up for its priority.
const Share* NextChild(const Share& share) {
  const Share* poorest = *share.by_slots.begin();
  if (share.by_urgency.empty()) return poorest;
  const Share* most_urgent = *share.by_urgency.begin();
  return DueBefore(*poorest, *most_urgent) ? poorest : most_urgent;
}

std::optional<Share::Rank> RankOf(const Share& share) {
  if (share.paused || (share.waiting.empty() && share.by_slots.empty())) {
    return std::nullopt;
  }
  // A tenant's priority stays 0: no client can outrank another tenant.
  const int32_t priority = share.level == Level::kConnection
                               ? NextChild(share)->rank->priority
                               : share.priority;
  return Share::Rank{.priority = priority,
                     .slots = share.slots / share.slot_unit,
                     .due = share.turn.time + kAgeingSeconds * priority,
                     .serial = share.turn.serial};
}

}  // namespace

bool Share::FewestSlotsFirst::operator()(const Share* a, const Share* b) const {
  if (a->rank->slots != b->rank->slots) return a->rank->slots < b->rank->slots;
  return DueBefore(*a, *b);
}

bool Share::MostUrgentFirst::operator()(const Share* a, const Share* b) const {
  if (a->rank->priority == b->rank->priority) return FewestSlotsFirst()(a, b);
  return a->rank->priority < b->rank->priority;
}

ShareTree::ShareTree(int32_t num_slots, const Policy* policy)
    : policy_(*policy),
      request_slot_unit_(std::max(1, num_slots / kSlotsPerRequestUnit)) {}

void ShareTree::AddRequest(RequestState* request) {
  const ClientId& client = request->submitted.client;
  const double now = request->arrival_time;
  Share& tenant = tenants_[client.tenant];
  if (tenant.parent == nullptr) Attach(&tenant, Level::kTenant, &root_, now);
  Share& connection = connections_[client];
  if (connection.parent == nullptr) {
    Attach(&connection, Level::kConnection, &tenant, now);
  }
  Share& share = request->share;
  Attach(&share, Level::kRequest, &connection, now);
  share.slot_unit = request_slot_unit_;
  if (policy_.HeedsPriority()) share.priority = request->submitted.priority;
}

void ShareTree::Attach(Share* share, Level level, Share* parent, double now) {
  share->level = level;
  share->parent = parent;
  share->turn = {now, NewSerial()};
  ++parent->num_children;
}

void ShareTree::RemoveRequest(RequestState* request) {
  const ClientId& client = request->submitted.client;
  Share* connection = request->share.parent;
  Share* tenant = connection->parent;
  if (--connection->num_children > 0) return;
  connections_.erase(client);
  if (--tenant->num_children > 0) return;
  tenants_.erase(client.tenant);
  --root_.num_children;
}

void ShareTree::SetPaused(RequestState* request, bool paused) {
  request->share.paused = paused;
  Rerank(&request->share);
}

void ShareTree::AddWaiting(Sequence* sequence) {
  sequence->share().waiting.emplace(sequence->choice(), sequence);
  Rerank(&sequence->share());
}

void ShareTree::RemoveWaiting(Sequence* sequence) {
  sequence->share().waiting.erase(sequence->choice());
  Rerank(&sequence->share());
}

void ShareTree::NoteAdmission(Sequence* sequence, double now) {
  for (Share* share = &sequence->share(); share; share = share->parent) {
    ++share->slots;
    if (share->level != Level::kRequest) share->turn = {now, NewSerial()};
  }
  RemoveWaiting(sequence);
}

void ShareTree::NoteFreedSlot(Sequence* sequence) {
  for (Share* share = &sequence->share(); share; share = share->parent) {
    --share->slots;
  }
  Rerank(&sequence->share());
}

void ShareTree::RestoreTurn(Sequence* sequence) {
  const Share& request = sequence->share();
  for (Share* share = request.parent; share; share = share->parent) {
    if (request.turn.serial < share->turn.serial) share->turn = request.turn;
  }
}

void ShareTree::Rerank(Share* share) const {
  for (; share->parent != nullptr; share = share->parent) {
    const std::optional<Share::Rank> rank = RankOf(*share);
    if (rank == share->rank) continue;
    Share& parent = *share->parent;
    if (share->rank) {
      parent.by_slots.erase(share);
      parent.by_urgency.erase(share);
    }
    share->rank = rank;
    if (!rank) continue;
    parent.by_slots.insert(share);
    if (policy_.HeedsPriority()) parent.by_urgency.insert(share);
  }
}

std::vector<Sequence*> ShareTree::Candidates(const Share& scope, size_t limit) {
  if (!scope.waiting.empty()) return {scope.waiting.begin()->second};
  if (scope.by_slots.empty()) return {};
  const size_t num_children = std::min(limit, scope.by_slots.size());
  const size_t each = DivideUp(limit, num_children);
  const Share* first = NextChild(scope);
  if (num_children == 1) return Candidates(*first, limit);

  std::vector<std::vector<Sequence*>> queues;
  queues.reserve(num_children);
  queues.push_back(Candidates(*first, each));
  for (auto child = scope.by_slots.begin(); queues.size() < num_children;
       ++child) {
    if (*child != first) queues.push_back(Candidates(**child, each));
  }
  std::vector<Sequence*> candidates;
  for (size_t place = 0; place < each; ++place) {
    for (const std::vector<Sequence*>& queue : queues) {
      if (place < queue.size()) candidates.push_back(queue[place]);
    }
  }
  return candidates;
}

}  // namespace quire::scheduler
