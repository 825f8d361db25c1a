#include "tests/sim/crowd.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "gtest/gtest.h"

namespace quire::scheduler {
namespace {

constexpr size_t kDepth = 3;

// Returns the most that can be granted to all, with none getting more than it
// wants.
int WaterLevel(const std::vector<int>& wants, int supply) {
  for (int level = 1; level <= supply; ++level) {
    int total = 0;
    for (const int wanted : wants) total += std::min(wanted, level);
    if (total > supply) return level - 1;
  }
  return supply;
}

}  // namespace

TokenRequest Crowd::Draft(ClientId client, int prompt_length, int max_tokens,
                          int num_choices) const {
  TokenRequest request = MakeRequest(visits_.size(), prompt_length, max_tokens);
  request.client = client;
  request.num_choices = num_choices;
  // For the fake model, which checks that no KV crosses tenants.
  request.sampling.knobs.top_k = static_cast<int32_t>(client.tenant);
  return request;
}

RequestId Crowd::Send(TokenRequest request, bool may_fail) {
  const RequestId id = request.id;
  rig_.Add(request);
  Visit& visit = visits_.emplace_back();
  visit.arrived_in = step_;
  visit.unfinished = request.num_choices;
  visit.may_fail = may_fail;
  visit.request = std::move(request);
  open_.push_back(id);
  return id;
}

void Crowd::SetPaused(RequestId id, bool paused) {
  visits_[id].paused = paused;
  rig_.scheduler.SetPaused(id, paused);
}

void Crowd::Cancel(RequestId id) {
  rig_.scheduler.Cancel(id);
  TakeOutputs();
}

void Crowd::Step() {
  while (rig_.Plan()) Follow(rig_.plans.back());
  ++step_;
  if (watches_slots_) CheckShares({}, rig_.limits.max_seqs);
  if (!rig_.results.empty()) {
    rig_.Commit();
    TakeOutputs();
    return;
  }
  for (const RequestId id : open_) {
    EXPECT_TRUE(visits_[id].paused) << "request " << id << " cannot advance";
  }
}

void Crowd::LoseWorkers() {
  rig_.NewEpoch();
  rig_.results.clear();
  TakeOutputs();
}

void Crowd::Drain() {
  for (const RequestId id : open_) SetPaused(id, false);
  for (int i = 0; i < 100'000 && !open_.empty() && !testing::Test::HasFailure();
       ++i) {
    Step();
  }
  rig_.Drain();
  for (const Visit& visit : visits_) {
    const TokenRequest& request = visit.request;
    for (int choice = 0; choice < request.num_choices; ++choice) {
      const ChoiceOutput& output = rig_.Output(request.id, choice);
      EXPECT_TRUE(output.ending != Ending::kFailed || visit.may_fail);
      const int count = output.ending == Ending::kLength
                            ? request.max_tokens
                            : static_cast<int>(output.tokens.size());
      EXPECT_EQ(output.tokens, SoloTokens(request, count, choice));
    }
  }
}

Crowd::Path Crowd::PathOf(RequestId id, size_t depth) const {
  const ClientId& client = visits_[id].request.client;
  Path path = {client.tenant, client.connection, id};
  path.resize(depth);
  return path;
}

int Crowd::SlotsOf(const Path& path) const {
  int slots = 0;
  for (const RequestId id : open_) {
    if (PathOf(id, path.size()) == path) slots += visits_[id].slots;
  }
  return slots;
}

void Crowd::Follow(const StepPlan& plan) {
  for (const SlotStart& start : plan.starts) {
    // MakeRequest's seeds are their ids.
    const Seat seat = {start.sampling.knobs.seed,
                       start.sampling.knobs.choice_index};
    if (const auto old = seats_.find(start.slot); old != seats_.end()) {
      if (watches_slots_) CheckPreemption(old->second.request, seat.request);
      --visits_[old->second.request].slots;
    }
    seats_[start.slot] = seat;
    ++visits_[seat.request].slots;
    for (size_t depth = 1; watches_slots_ && depth <= kDepth; ++depth) {
      content_in_[PathOf(seat.request, depth)] = step_;
    }
  }
  for (const Chunk& chunk : plan.chunks) {
    Visit& visit = visits_[seats_.at(chunk.slot).request];
    EXPECT_FALSE(visit.paused) << "a paused request has a chunk";
    visit.planned_tokens += chunk.num_tokens;
  }
}

void Crowd::CheckPreemption(RequestId loser, RequestId winner) const {
  EXPECT_EQ(std::ssize(seats_), rig_.limits.max_seqs) << "a slot was free";
  if (visits_[loser].paused) return;
  for (const auto& [slot, seat] : seats_) {
    EXPECT_FALSE(visits_[seat.request].paused) << "a paused one kept its slot";
  }
  size_t depth = 1;
  while (depth < kDepth && PathOf(loser, depth) == PathOf(winner, depth)) {
    ++depth;
  }
  EXPECT_GT(SlotsOf(PathOf(loser, depth)), SlotsOf(PathOf(winner, depth)) + 1)
      << "request " << winner << " gained nothing for fairness from " << loser;
}

void Crowd::CheckShares(const Path& parent, int num_slots) {
  std::map<Path, int> wants;
  for (const RequestId id : open_) {
    if (PathOf(id, parent.size()) != parent) continue;
    const Visit& visit = visits_[id];
    wants[PathOf(id, parent.size() + 1)] += visit.paused ? 0 : visit.unfinished;
  }
  std::vector<int> amounts;
  amounts.reserve(wants.size());
  for (const auto& [path, wanted] : wants) amounts.push_back(wanted);
  const int level = WaterLevel(amounts, num_slots);
  for (const auto& [path, wanted] : wants) {
    const int slots = SlotsOf(path);
    int64_t& content_in = content_in_.try_emplace(path, step_).first->second;
    if (slots >= std::min(wanted, level)) content_in = step_;
    EXPECT_LE(step_ - content_in, kPatience)
        << testing::PrintToString(path) << " has " << slots
        << " slots, and a share of " << level;
    if (path.size() < kDepth) CheckShares(path, slots);
  }
}

void Crowd::TakeOutputs() {
  const std::vector<ChoiceOutput> outputs = rig_.scheduler.TakeOutputs();
  rig_.transcripts.Add(outputs);
  for (const ChoiceOutput& output : outputs) {
    Visit& visit = visits_[output.request];
    if (!output.tokens.empty() && !visit.first_token_in) {
      visit.first_token_in = step_;
    }
    if (output.ending == Ending::kNone) continue;
    visit.slots -= static_cast<int>(std::erase_if(seats_, [&](const auto& at) {
      return at.second.request == output.request &&
             at.second.choice == output.choice;
    }));
    if (--visit.unfinished > 0) continue;
    std::erase(open_, output.request);
    // One that comes back starts to wait anew.
    std::erase_if(content_in_, [&](const auto& entry) {
      return std::ranges::none_of(open_, [&](RequestId id) {
        return PathOf(id, entry.first.size()) == entry.first;
      });
    });
  }
}

}  // namespace quire::scheduler
