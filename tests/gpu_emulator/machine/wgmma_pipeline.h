#ifndef QUIRE_TESTS_GPU_EMULATOR_MACHINE_WGMMA_PIPELINE_H_
#define QUIRE_TESTS_GPU_EMULATOR_MACHINE_WGMMA_PIPELINE_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tests/gpu_emulator/machine/program.h"

namespace quire::emulator {

class Warp;

// One warp's wgmma groups, and the rules for their registers. A product is
// computed when it is issued, which no kernel that keeps the rules can tell.
//
// The compiler copies registers around inline PTX, and ptxas removes those
// copies again. So a mov counts as a new name for a value, not as an access.
class WgmmaPipeline {
 public:
  void Start();

  // Before the first fence there is nothing to check.
  bool in_use() const { return fences_ != 0; }
  // For every other instruction's registers.
  void Check(Warp& warp, const RegisterUse& use);

  void Fence(const Warp& warp);
  void Issue(Warp& warp, std::span<const Row> sums,
             std::span<const Row> fragments);
  void Commit(const Warp& warp);
  void Wait(const Warp& warp, uint32_t groups_left);

 private:
  struct Register {
    // How many fences came before its last write, and before its last read.
    uint32_t written = 0;
    uint32_t read = 0;
    // Of the last wgmma that used it.
    uint32_t groups_to_retire = 0;
    uint32_t site = 0;
    uint16_t sums = 0;  // How many it had, if this is one. 0 for a part of A.
    bool is_copy = false;  // It only holds the value of a register in flight.
  };

  bool InFlight(const Register& state) const {
    return state.groups_to_retire > retired_groups_;
  }
  static void FailAsInFlight(Warp& warp, const Register& state,
                             std::string_view verb);

  uint32_t fences_ = 0;
  std::vector<Register> registers_;  // By row.
  std::vector<uint32_t> commit_times_;
  uint32_t retired_groups_ = 0;
};

}  // namespace quire::emulator

#endif  // QUIRE_TESTS_GPU_EMULATOR_MACHINE_WGMMA_PIPELINE_H_
