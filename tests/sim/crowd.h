#ifndef QUIRE_TESTS_SIM_CROWD_H_
#define QUIRE_TESTS_SIM_CROWD_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "common/client_id.h"
#include "tests/scheduler/core/rig.h"

namespace quire::scheduler {

// Clients of a scheduler, and a model of who has what. The model sees only what
// workers and clients see: plans and output.
class Crowd {
 public:
  struct Visit {
    TokenRequest request;
    int64_t arrived_in = 0;  // A step.
    std::optional<int64_t> first_token_in;
    int unfinished = 0;
    int slots = 0;
    int64_t planned_tokens = 0;
    bool paused = false;
    bool may_fail = false;
  };

  Crowd(const SchedulerConfig& config, std::string_view policy)
      : rig_(config, policy) {}

  // Returns a request with the next id, and a prompt like no other.
  TokenRequest Draft(ClientId client, int prompt_length, int max_tokens,
                     int num_choices = 1) const;
  RequestId Send(TokenRequest request, bool may_fail = false);
  void SetPaused(RequestId id, bool paused);
  void Cancel(RequestId id);

  // Fills the pipeline and commits a step, if there is one.
  void Step();
  void LoseWorkers();
  // Resumes everybody, runs to the end, and checks every answer.
  void Drain();

  // From now on, checks every step against max-min fair shares of the slots.
  // The pool must be ample, since the model sees a sequence lose its slot only
  // when another takes it.
  void WatchSlots() { watches_slots_ = true; }

  const Visit& visit(RequestId id) const { return visits_[id]; }
  bool ended(RequestId id) const { return visits_[id].unfinished == 0; }
  // Returns the requests that have not ended.
  const std::vector<RequestId>& open() const { return open_; }
  int64_t step() const { return step_; }
  Rig& rig() { return rig_; }

 private:
  // A tenant, a connection of it and a request of that, or the start of these.
  using Path = std::vector<uint64_t>;

  struct Seat {
    RequestId request = 0;
    int choice = 0;
  };

  Path PathOf(RequestId id, size_t depth) const;
  int SlotsOf(const Path& path) const;
  void Follow(const StepPlan& plan);
  void CheckPreemption(RequestId loser, RequestId winner) const;
  void CheckShares(const Path& parent, int num_slots);
  void TakeOutputs();

  Rig rig_;
  std::vector<Visit> visits_;
  std::vector<RequestId> open_;
  std::map<SlotId, Seat> seats_;
  int64_t step_ = 0;
  bool watches_slots_ = false;
  // The last step at which each had its share, or gained a slot.
  std::map<Path, int64_t> content_in_;
};

// The steps within which a client that is short of its share must be served.
inline constexpr int kPatience = 20;

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SIM_CROWD_H_
