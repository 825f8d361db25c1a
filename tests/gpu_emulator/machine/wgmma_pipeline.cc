#include "tests/gpu_emulator/machine/wgmma_pipeline.h"

#include "common/status.h"
#include "tests/gpu_emulator/machine/block.h"

namespace quire::emulator {

void WgmmaPipeline::Start() {
  fences_ = 0;
  commit_times_.clear();
  retired_groups_ = 0;
}

void WgmmaPipeline::Check(Warp& warp, const RegisterUse& use) {
  Register result{.written = fences_};
  if (use.is_copy) {
    result = registers_[use.read[0]];
    result.read = 0;
    result.is_copy = true;
  } else {
    for (const Row row : use.read) {
      Register& state = registers_[row];
      if (InFlight(state) && state.sums != 0)
        FailAsInFlight(warp, state, "reads");
      state.read = fences_;
    }
  }
  for (const Row row : use.written) {
    Register& state = registers_[row];
    if (InFlight(state) && !state.is_copy && !InFlight(result)) {
      FailAsInFlight(warp, state, "writes");
    }
    state = result;
  }
}

void WgmmaPipeline::Fence(const Warp& warp) {
  if (!in_use()) registers_.assign(warp.block().launch().program->rows, {});
  ++fences_;
}

void WgmmaPipeline::Issue(Warp& warp, std::span<const Row> sums,
                          std::span<const Row> fragments) {
  if (!in_use()) return warp.Fail(0, "no wgmma.fence before the first wgmma");
  const auto take = [&](Row row, uint16_t sum_count) {
    Register& state = registers_[row];
    // Products of one shape may follow each other into the same sums.
    if (InFlight(state) && state.sums != sum_count) {
      FailAsInFlight(warp, state, "uses");
    }
    if (state.written == fences_ || (sum_count != 0 && state.read == fences_)) {
      warp.Fail(0, fmt::format("no wgmma.fence since the last access to {}",
                               sum_count != 0 ? "its accumulator"
                                              : "its fragment of A"));
    }
    state.groups_to_retire = commit_times_.size() + 1;
    state.site = warp.site();
    state.sums = sum_count;
    state.is_copy = false;
  };
  for (const Row row : fragments) take(row, 0);
  for (const Row row : sums) take(row, sums.size());
}

void WgmmaPipeline::Commit(const Warp& warp) {
  commit_times_.push_back(warp.block().order().Tick());
}

void WgmmaPipeline::Wait(const Warp& warp, uint32_t groups_left) {
  if (commit_times_.size() <= retired_groups_ + groups_left) return;
  retired_groups_ = commit_times_.size() - groups_left;
  warp.block().order().RetireProducts(warp.index(),
                                      commit_times_[retired_groups_ - 1]);
}

void WgmmaPipeline::FailAsInFlight(Warp& warp, const Register& state,
                                   std::string_view verb) {
  warp.Fail(
      0, fmt::format("race with a wgmma in flight: it {} {} of {}, without a "
                     "wgmma.wait_group for its group between them",
                     verb, state.sums != 0 ? "the accumulator" : "a fragment",
                     warp.block().Describe(warp.ThreadOf(0), state.site)));
}

}  // namespace quire::emulator
