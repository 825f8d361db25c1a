#include "tests/gpu_emulator/machine/block.h"

#include <bit>
#include <set>
#include <utility>

#include "common/rounding.h"
#include "common/status.h"
#include "tests/gpu_emulator/machine/special_registers.h"

namespace quire::emulator {

namespace {

// A warp that spins on another must give it a turn.
constexpr int kInstructionsATurn = 1 << 14;
constexpr int64_t kMostInstructionsWithoutProgress = 1 << 24;
// Rounds in which every warp that runs only polls again. A kernel may try a few
// times before it turns to other work.
constexpr int kMaxRoundsOfPolling = 1 << 12;

int ThreadCount(const Launch& launch) {
  return launch.block[0] * launch.block[1] * launch.block[2];
}

uint32_t LowBits(int count) { return (uint64_t{1} << std::min(count, 32)) - 1; }

}  // namespace

Block::Block(const Launch& launch, const Operation& operation,
             DeviceMemory& memory, Actor first_actor, LaunchResult& result)
    : launch_(launch),
      operation_(operation),
      result_(result),
      order_(memory.history(), first_actor, operation.follows,
             launch.follows_after_wait,
             DivideUp(ThreadCount(launch), kWarpSize)),
      memory_(launch, operation.device, memory, order_, ThreadCount(launch)) {
  const int threads = ThreadCount(launch);
  warps_.reserve(DivideUp(threads, kWarpSize));
  for (int first = 0; first < threads; first += kWarpSize) {
    warps_.emplace_back(*this, first / kWarpSize, LowBits(threads - first));
  }
}

absl::Status Block::Run(const Dimensions& place, Actor actor) {
  place_ = place;
  order_.StartBlock(actor);
  memory_.StartBlock();
  barriers_ = {};
  gathering_warps_ = 0;
  mbarriers_.StartBlock();
  register_pool_.StartBlock(*launch_.program->kernel, warps_.size());
  dependents_started_early_ = false;
  for (Warp& warp : warps_) warp.Start();
  live_warps_ = LowBits(warps_.size());
  NoteProgress();

  bool grid_waited = false;
  while (live_warps_ != 0 && ok()) {
    int64_t executed = 0;
    bool all_poll = true;
    for (const int index : Lanes(live_warps_)) {
      const int turn = warps_[index].Run(kInstructionsATurn);
      executed += turn;
      all_poll &= turn == 0 || !warps_[index].yielded_for().empty();
      if (warps_[index].live() != 0) continue;
      grid_waited |= order_.GridWaited(index * kWarpSize);
      live_warps_ &= ~(1U << index);
      for (Barrier& barrier : barriers_) ReleaseIfComplete(barrier);
      NoteProgress();
    }
    instructions_without_progress_ += executed;
    rounds_of_polling_ = all_poll ? rounds_of_polling_ + 1 : 0;
    if (executed == 0 || rounds_of_polling_ > kMaxRoundsOfPolling ||
        instructions_without_progress_ > kMostInstructionsWithoutProgress) {
      FailAsStuck(/*spinning=*/executed != 0);
    }
  }
  result_.waits_before_dependents_start |=
      grid_waited && !dependents_started_early_;
  return status_;
}

void Block::Arrive(Warp& warp, BarrierArrival arrival) {
  const int lane = std::countr_zero(warp.live());
  if (arrival.barrier >= barriers_.size() || arrival.threads % kWarpSize != 0) {
    return warp.Fail(lane,
                     "no such barrier, or a count that is not whole warps");
  }
  Barrier& barrier = barriers_[arrival.barrier];
  if (barrier.arrived != 0 && barrier.threads != arrival.threads) {
    return warp.Fail(lane, "warps disagree on the barrier's thread count");
  }
  if (HasLane(barrier.arrived, warp.index())) {
    return warp.Fail(lane, "the warp arrives at the barrier twice");
  }
  if (barrier.arrived != 0 && arrival.aligned && barrier.site != warp.site()) {
    const int first = std::countr_zero(barrier.arrived) * kWarpSize;
    return warp.Fail(lane, fmt::format("divergent barrier: {} waits at another",
                                       Describe(first, barrier.site)));
  }
  barrier.site = warp.site();
  barrier.threads = arrival.threads;
  barrier.arrived |= 1U << warp.index();
  barrier.votes += arrival.votes;
  barrier.voters += std::popcount(warp.live());
  order_.Arrive(warp.index(), kAllLanes, barrier.meeting);
  if (arrival.waits) {
    warp.set_at_barrier(true);
    barrier.waiting.emplace_back(&warp, std::move(arrival));
  }
  ReleaseIfComplete(barrier);
}

void Block::ReleaseIfComplete(Barrier& barrier) {
  if (barrier.arrived == 0) return;
  if (barrier.threads == 0) {
    if ((live_warps_ & ~barrier.arrived) != 0) return;
    // Warps that have exited count as having arrived.
    for (const int warp : Lanes(LowBits(warps_.size()) & ~barrier.arrived)) {
      order_.Arrive(warp, kAllLanes, barrier.meeting);
    }
  } else if (std::cmp_less(std::popcount(barrier.arrived) * kWarpSize,
                           barrier.threads)) {
    return;
  }
  for (const auto& [warp, arrival] : barrier.waiting) {
    order_.Depart(warp->index(), barrier.meeting);
    warp->set_at_barrier(false);
    if (arrival.on_release) arrival.on_release(barrier.votes, barrier.voters);
  }
  barrier = {};
}

std::optional<Warpgroup> Block::GatherWarpgroup(Warp& warp) {
  const size_t first = RoundDown(warp.index(), kWarpgroupWarps);
  if (first + kWarpgroupWarps > warps_.size()) {
    warp.Fail(0, "it needs all 4 warps of a warpgroup");
    return std::nullopt;
  }
  const uint32_t members = LowBits(kWarpgroupWarps) << first;
  for (const int other : Lanes(gathering_warps_ & members)) {
    if (warps_[other].site() == warp.site()) continue;
    warp.Fail(0,
              fmt::format("divergent warpgroup: {} waits at another",
                          Describe(other * kWarpSize, warps_[other].site())));
  }
  gathering_warps_ |= 1U << warp.index();
  warp.set_at_barrier(true);
  if ((members & ~gathering_warps_) != 0) return std::nullopt;
  gathering_warps_ &= ~members;
  const Warpgroup warpgroup(&warps_[first], kWarpgroupWarps);
  for (Warp& member : warpgroup) member.set_at_barrier(false);
  return warpgroup;
}

void Block::LetDependentsStart(uint32_t thread) {
  dependents_started_early_ |= !order_.GridWaited(thread);
}

void Block::FailAsStuck(bool spinning) {
  // Warps that wait or poll are only held up by the culprit, if there is one.
  const auto blame = [this](const Warp& warp) {
    if (warp.at_barrier())
      return HasLane(gathering_warps_, warp.index()) ? 1 : 0;
    return warp.yielded_for().empty() ? 2 : 0;
  };
  Warp* culprit = &warps_[std::countr_zero(live_warps_)];
  for (const int index : Lanes(live_warps_)) {
    if (blame(warps_[index]) > blame(*culprit)) culprit = &warps_[index];
  }
  std::string problem(WhyStuck(*culprit, spinning));
  std::set<uint32_t> sites = {culprit->site()};
  for (const int index : Lanes(live_warps_)) {
    const Warp& warp = warps_[index];
    if (!sites.insert(warp.site()).second) continue;
    const uint32_t thread = warp.ThreadOf(std::countr_zero(warp.live()));
    problem += fmt::format("; {} is stuck too", Describe(thread, warp.site()));
  }
  culprit->Fail(std::countr_zero(culprit->live()), problem);
}

std::string_view Block::WhyStuck(const Warp& warp, bool spinning) const {
  if (HasLane(gathering_warps_, warp.index())) {
    return "deadlock: the rest of its warpgroup never comes";
  }
  if (warp.at_barrier()) return "deadlock: the barrier can never complete";
  if (!warp.yielded_for().empty()) return warp.yielded_for();
  return spinning ? "hang: it loops without changing memory; a block may not "
                    "wait for a later one"
                  : "deadlock: lanes that it waits for are held up at another "
                    "instruction";
}

void Block::Fail(uint32_t thread, uint32_t site, std::string_view problem) {
  if (!ok()) return;
  status_ = FailedPrecondition("{}, block ({}, {}, {}), {}: {}",
                               operation_.name, place_[0], place_[1], place_[2],
                               Describe(thread, site), problem);
}

std::string Block::Describe(uint32_t thread, uint32_t site) const {
  const Dimensions index = ThreadIndex({launch_, place_, thread});
  std::string text =
      fmt::format("thread ({}, {}, {})", index[0], index[1], index[2]);
  if (site == Access::kUnknownSite) return text;
  const Statement& statement = *launch_.program->code[site].statement;
  return fmt::format("{} at `{}` (PTX line {})", text, statement.text,
                     statement.line);
}

}  // namespace quire::emulator
