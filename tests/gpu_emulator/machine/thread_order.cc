#include "tests/gpu_emulator/machine/thread_order.h"

#include <algorithm>
#include <utility>

#include "tests/gpu_emulator/machine/lanes.h"

namespace quire::emulator {

ThreadOrder::ThreadOrder(const History& history, Actor first_actor,
                         StreamClock follows,
                         const StreamClock& follows_after_wait, int warps)
    : history_(history),
      first_actor_(first_actor),
      follows_(std::move(follows)),
      follows_after_wait_(follows_),
      warps_(warps) {
  follows_after_wait_.Join(follows_after_wait);
}

void ThreadOrder::StartBlock(Actor actor) {
  actor_ = actor;
  for (WarpState& warp : warps_) warp.grid_waited = 0;
  fences_.clear();
  acquired_.clear();
}

void ThreadOrder::SyncLanes(int warp, LaneMask lanes) {
  WarpState& state = warps_[warp];
  ++now_;
  if ((state.grid_waited & lanes) != 0) state.grid_waited |= lanes;
  if (lanes == kAllLanes) {
    state.known.accesses.warps[warp] = now_;
    return;
  }
  Times known = {};
  for (const int lane : Lanes(lanes)) {
    Join(state.lanes[lane], known);
    known[lane] = now_;
  }
  for (const int lane : Lanes(lanes)) state.lanes[lane] = known;
}

void ThreadOrder::AddAccessesKnownTo(int warp, LaneMask lanes,
                                     BlockClock& clock) {
  const WarpState& state = warps_[warp];
  Join(state.known.accesses, clock);
  ++now_;
  if (lanes == kAllLanes) {
    clock.warps[warp] = now_;
    return;
  }
  Times& times = clock.threads.OfWarp(warp);
  for (const int lane : Lanes(lanes)) {
    Join(state.lanes[lane], times);
    times[lane] = now_;
  }
}

void ThreadOrder::Arrive(int warp, LaneMask lanes, Meeting& meeting) {
  const WarpState& state = warps_[warp];
  AddAccessesKnownTo(warp, lanes, meeting.known.accesses);
  Join(state.known.proxy_fenced, meeting.known.proxy_fenced);
  Join(state.known.products, meeting.known.products);
  meeting.grid_waited |= (state.grid_waited & lanes) != 0;
}

void ThreadOrder::Depart(int warp, const Meeting& meeting) {
  Knowledge& known = warps_[warp].known;
  Join(meeting.known.accesses, known.accesses);
  Join(meeting.known.proxy_fenced, known.proxy_fenced);
  Join(meeting.known.products, known.products);
  if (meeting.grid_waited) GridWait(warp, kAllLanes);
}

void ThreadOrder::FenceProxy(int warp, LaneMask lanes) {
  AddAccessesKnownTo(warp, lanes, warps_[warp].known.proxy_fenced);
}

Times ThreadOrder::TimesThatReachAsyncProxy(int first, int count) const {
  Times times;
  times.fill(UINT32_MAX);
  for (int warp = first; warp < first + count; ++warp) {
    const Knowledge& known = warps_[warp].known;
    for (size_t i = 0; i < times.size(); ++i) {
      times[i] = std::min(
          {times[i], known.accesses.warps[i], known.proxy_fenced.warps[i]});
    }
  }
  return times;
}

void ThreadOrder::Fence(uint32_t thread, bool device_wide) {
  const WarpState& warp = warps_[thread / kWarpSize];
  Fenced& fenced = fences_[{thread, device_wide}];
  fenced = {now_, warp.known.accesses, warp.lanes[thread % kWarpSize]};
  fenced.lanes[thread % kWarpSize] = ++now_;
}

void ThreadOrder::Publish(uint32_t thread, uint64_t flag) {
  for (const bool device_wide : {false, true}) {
    Release release{.device_wide = device_wide};
    bool follows_a_fence = false;
    for (const auto& [key, fenced] : fences_) {
      const uint32_t fencer = key.first;
      if (key.second != device_wide || !InBlock(fencer, fenced.time, thread)) {
        continue;
      }
      follows_a_fence = true;
      Join(fenced.accesses, release.accesses);
      Join(fenced.lanes, release.accesses.threads.OfWarp(fencer / kWarpSize));
    }
    if (!follows_a_fence) continue;
    Flag& published = flags_[flag];
    std::vector<Release>& releases = published.releases[actor_];
    if (!releases.empty() && releases.back().device_wide == device_wide &&
        releases.back().accesses == release.accesses) {
      continue;
    }
    release.number = published.count++;
    releases.push_back(std::move(release));
  }
}

void ThreadOrder::Acquire(uint32_t thread, uint64_t flag) {
  const auto found = flags_.find(flag);
  if (found == flags_.end()) return;
  std::vector<Acquisition>& earlier = acquired_[{flag, thread}];
  if (earlier.empty() || earlier.back().releases < found->second.count) {
    earlier.push_back({now_, found->second.count});
  }
}

bool ThreadOrder::WasPublished(const Access& earlier, uint32_t thread) const {
  for (const auto& [key, acquisitions] : acquired_) {
    const uint32_t acquirer = key.second;
    const auto seen = std::find_if(acquisitions.rbegin(), acquisitions.rend(),
                                   [&](const Acquisition& a) {
                                     return InBlock(acquirer, a.time, thread);
                                   });
    const auto& by_block = flags_.at(key.first).releases;
    const auto releases = by_block.find(earlier.actor);
    if (seen == acquisitions.rend() || releases == by_block.end()) continue;
    for (const Release& release : releases->second) {
      if (release.number < seen->releases &&
          (release.device_wide || earlier.actor == actor_) &&
          release.accesses.Covers(earlier)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace quire::emulator
