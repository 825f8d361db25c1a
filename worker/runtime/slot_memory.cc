#include "worker/runtime/slot_memory.h"

#include <bit>

#include "common/rounding.h"
#include "common/status.h"
#include "common/step/sampling_params.h"

namespace quire::worker {
namespace {

constexpr int64_t kWordsPerBias = 2;
static_assert(sizeof(LogitBias) == kWordsPerBias * sizeof(int32_t));

}  // namespace

SlotMemory::SlotMemory(const StepLimits& limits)
    : seqs_(limits.max_seqs),
      // A sequence of the greatest length still samples a token.
      history_stride_(int64_t{limits.max_model_len} + 1),
      lists_stride_(kMaxStopTokens + kWordsPerBias * limits.max_biases()),
      table_stride_(DivideUp(limits.max_model_len, limits.block_size)),
      tables_(limits.num_groups() * seqs_) {}

absl::StatusOr<SlotMemory> SlotMemory::Create(const StepLimits& limits,
                                              kernels::Device& device) {
  SlotMemory memory(limits);
  // Most sequences use only the start of their room.
  QUIRE_ASSIGN_OR_RETURN(
      memory.words_, device.AllocateSparse(memory.size() * sizeof(int32_t)));
  return memory;
}

void SlotMemory::Start(const SlotStart& start) {
  Write(LengthAt(start.slot), start.computed_tokens);
  int64_t index = start.slot * history_stride_;
  for (const TokenId token : start.tokens) Write(index++, token);

  index = BiasesAt(start.slot);
  for (const LogitBias& bias : start.sampling.logit_bias) {
    Write(index++, bias.token);
    Write(index++, std::bit_cast<int32_t>(bias.bias));
  }

  if (start.sampling.min_tokens == 0) return;
  index = StopsAt(start.slot);
  for (const TokenId token : start.sampling.stop_tokens) Write(index++, token);
}

void SlotMemory::SetTable(int32_t group, int32_t row,
                          std::span<const BlockId> blocks, int32_t first) {
  const int64_t table = group * seqs_ + row;
  std::vector<BlockId>& written = tables_[table];
  constexpr BlockId kUnwritten = kNoBlock - 1;
  if (written.size() < blocks.size()) written.resize(blocks.size(), kUnwritten);
  for (int64_t i = first; i < std::ssize(blocks); ++i) {
    if (written[i] == blocks[i]) continue;
    written[i] = blocks[i];
    Write(TableAt(table) + i, blocks[i]);
  }
}

void SlotMemory::ClearEdits() {
  edits_.indices.clear();
  edits_.values.clear();
}

int64_t SlotMemory::BiasesAt(int64_t slot) const {
  return StopsAt(slot) + kMaxStopTokens;
}

void SlotMemory::Write(int64_t index, int32_t value) {
  edits_.indices.push_back(index);
  edits_.values.push_back(value);
}

}  // namespace quire::worker
