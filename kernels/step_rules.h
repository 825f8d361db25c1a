// PrepareBatch and AdvanceSlots for one index, for every back end. Indices are
// independent, so a GPU gives each a thread.

#ifndef QUIRE_KERNELS_STEP_RULES_H_
#define QUIRE_KERNELS_STEP_RULES_H_

#include <cstdint>

#include "kernels/step_params.h"

namespace quire::kernels {

// Prepares row `i`, and the sequence and the output of that number if any.
constexpr void PrepareIndex(const PrepareBatchParams& params, int32_t i) {
  const auto position_of = [&params](const BatchSequence& seq, int32_t row) {
    return params.slots.lengths[seq.slot] + row - seq.first_row;
  };

  const int32_t s = params.row_seqs[i];
  const int32_t position = s < 0 ? 0 : position_of(params.seqs[s], i);
  params.positions[i] = position;
  params.token_ids[i] =
      s < 0 ? 0
            : params.slots
                  .tokens[params.seqs[s].slot * params.slots.stride + position];
  const int64_t entry = s * params.table_stride + position / params.block_size;
  for (int64_t group = 0; group < params.num_groups; ++group) {
    int64_t cache_slot = -1;
    if (s >= 0) {
      const int64_t block =
          params.block_tables[group * params.group_stride + entry];
      cache_slot = block * params.block_size + position % params.block_size;
    }
    params.cache_slots[group * params.num_tokens + i] = cache_slot;
  }

  if (i < params.num_seqs) {
    const BatchSequence& seq = params.seqs[i];
    params.kv_lens[i] =
        seq.slot < 0 ? 0 : params.slots.lengths[seq.slot] + seq.num_rows;
  }

  if (i < params.num_outputs && params.sample_rows[i].history != nullptr) {
    SampleRow& sample = params.sample_rows[i];
    const int32_t row = params.output_rows[i];
    const BatchSequence& seq = params.seqs[params.row_seqs[row]];
    sample.length = position_of(seq, row) + 1;
    if (sample.length - sample.prompt_length >= seq.min_tokens)
      sample.num_banned = 0;
  }
}

constexpr void AdvanceIndex(const AdvanceSlotsParams& params, int32_t s) {
  const BatchSequence& seq = params.seqs[s];
  if (seq.slot < 0) return;
  const int32_t length = params.slots.lengths[seq.slot] += seq.num_rows;
  if (seq.output < 0) return;
  params.slots.tokens[seq.slot * params.slots.stride + length] =
      params.drawn[seq.output];
}

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_STEP_RULES_H_
