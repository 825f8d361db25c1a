#ifndef QUIRE_SCHEDULER_CORE_SHARE_H_
#define QUIRE_SCHEDULER_CORE_SHARE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace quire::scheduler {

class Sequence;

// A node of the ShareTree: the server, a tenant, a connection or a request.
struct Share {
  enum class Level { kServer, kTenant, kConnection, kRequest };

  // When it began to wait for its next slot.
  struct Turn {
    double time = 0;
    uint64_t serial = 0;  // Lower for earlier turns; no two siblings share one.
  };

  // Its place among its waiting siblings.
  struct Rank {
    int32_t priority = 0;
    int32_t slots = 0;
    double due = 0;  // Its turn's time, moved by its priority.
    uint64_t serial = 0;

    bool operator==(const Rank&) const = default;
  };

  struct FewestSlotsFirst {
    bool operator()(const Share* a, const Share* b) const;
  };
  struct MostUrgentFirst {
    bool operator()(const Share* a, const Share* b) const;
  };

  // What its running sequences hold or want, but for paused ones.
  struct Holding {
    int32_t slots = 0;
    int64_t tokens = 0;  // Known, and not yet computed.
    double blocks = 0;
    int32_t most_slots = 0;  // Of any one child.
  };

  // Whether it has more than it may always keep.
  bool Divisible(int32_t num_slots) const { return num_slots > slot_unit; }

  Level level = Level::kServer;
  Share* parent = nullptr;
  int32_t num_children = 0;
  int32_t slots = 0;
  // Its siblings compete for its slots in units of this many.
  int32_t slot_unit = 1;
  int32_t priority = 0;  // A request's, if the policy heeds it.
  Turn turn;

  // It has a rank while it has a waiting sequence that is not paused.
  std::optional<Rank> rank;
  // Its children that have a rank. The second is empty unless priorities count.
  std::set<Share*, FewestSlotsFirst> by_slots;
  std::set<Share*, MostUrgentFirst> by_urgency;
  // A request's waiting sequences, by choice.
  std::map<int32_t, Sequence*> waiting;
  bool paused = false;

  // Scratch for Claims, which is valid only for the tally of this number.
  Holding holding;
  uint64_t tally = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SHARE_H_
