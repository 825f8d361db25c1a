#include "tests/gpu_emulator/machine/warp.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/status.h"
#include "tests/gpu_emulator/machine/block.h"
#include "tests/gpu_emulator/machine/special_registers.h"

namespace quire::emulator {

namespace {

// NaN in every float type, and no valid address.
constexpr uint64_t kUnsetRegister = ~uint64_t{0};

}  // namespace

Warp::Warp(Block& block, int index, LaneMask threads)
    : block_(block),
      program_(*block.launch().program),
      index_(index),
      threads_(threads) {
  LaneValues unset;
  unset.fill(kUnsetRegister);
  rows_.assign(program_.rows, unset);
  for (const auto& [value, row] : program_.constants) rows_[row].fill(value);
}

void Warp::Start() {
  for (const auto& [name, row] : program_.special_registers) {
    const SpecialRegister value_of = FindSpecialRegister(name);
    for (const int lane : Lanes(threads_)) {
      rows_[row][lane] =
          value_of({block_.launch(), block_.place(), ThreadOf(lane)});
    }
  }
  paths_ = {{0, threads_}};
  live_ = threads_;
  at_barrier_ = false;
  last_path_first_ = false;
  wgmma_.Start();
}

int Warp::Run(int budget) {
  int executed = 0;
  yielded_for_ = {};
  while (executed < budget && live_ != 0 && !at_barrier_ &&
         yielded_for_.empty() && block_.ok()) {
    // The path furthest behind goes first, so that the paths meet again.
    const size_t count = paths_.size();
    size_t tried = 0;
    while (tried < count &&
           !Step(last_path_first_ ? count - 1 - tried : tried)) {
      ++tried;
    }
    if (tried == count) break;
    if (paths_.size() > 1) JoinPaths();
    ++executed;
  }
  // That path may be spinning on a lock that one further on holds.
  const bool spinning = executed == budget || !yielded_for_.empty();
  last_path_first_ = spinning && paths_.size() > 1 && !last_path_first_;
  return executed;
}

bool Warp::Step(size_t path) {
  running_path_ = path;
  site_ = paths_[path].next;
  const Instruction& instruction = program_.code[site_];
  const LaneMask lanes = paths_[path].lanes;
  const LaneMask active =
      instruction.guard ? lanes & LanesWhere(*instruction.guard) : lanes;
  if (active != 0 && instruction.members &&
      !HasAllMembers(*instruction.members, active)) {
    if (active == lanes) return false;
    Jump(lanes & ~active, site_ + 1);  // They may yet exit.
    return true;
  }
  ++paths_[path].next;
  ++block_.counters(site_).warp_instructions;
  if (active == 0) return true;
  if (wgmma_.in_use()) wgmma_.Check(*this, instruction.registers);
  if (block_.ok()) instruction.action(*this, active);
  return true;
}

bool Warp::HasAllMembers(Row members, LaneMask lanes) {
  LaneMask needed = 0;
  LaneMask named_themselves = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const LaneMask named = rows_[members][lane] & -(lanes >> lane & 1);
    named_themselves |= named & 1U << lane;
    needed |= named;
  }
  if (named_themselves != lanes) {
    const int lane = std::countr_zero(lanes & ~named_themselves);
    Fail(lane, fmt::format("its own lane is not in its mask {:#010x}",
                           static_cast<LaneMask>(rows_[members][lane])));
  }
  return (needed & live_ & ~lanes) == 0;
}

LaneMask Warp::LanesWhere(Predicate predicate) const {
  LaneMask lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    lanes |= (rows_[predicate.row][lane] & 1) << lane;
  }
  return predicate.negated ? ~lanes : lanes;
}

void Warp::Jump(LaneMask lanes, uint32_t target) {
  Path& path = paths_[running_path_];
  if (path.lanes == lanes) {
    path.next = target;
    return;
  }
  path.lanes &= ~lanes;
  paths_.push_back({target, lanes});
}

void Warp::Exit(LaneMask lanes) {
  paths_[running_path_].lanes &= ~lanes;
  live_ &= ~lanes;
}

void Warp::Fail(int lane, std::string_view problem) {
  block_.Fail(ThreadOf(lane), site_, problem);
}

void Warp::JoinPaths() {
  std::sort(paths_.begin(), paths_.end(),
            [](const Path& a, const Path& b) { return a.next < b.next; });
  for (size_t i = 1; i < paths_.size(); ++i) {
    if (paths_[i].next == paths_[i - 1].next) {
      paths_[i].lanes |= std::exchange(paths_[i - 1].lanes, 0);
    }
  }
  std::erase_if(paths_, [](const Path& path) { return path.lanes == 0; });
}

}  // namespace quire::emulator
