// The operations that begin and end a step. Each slot's tokens and length live
// in back-end memory, so the host can queue a step without knowing what the
// step before it produced.

#ifndef QUIRE_KERNELS_STEP_PARAMS_H_
#define QUIRE_KERNELS_STEP_PARAMS_H_

#include <cstdint>

#include "common/step/ids.h"
#include "kernels/sample_params.h"

namespace quire::kernels {

// to[indices[i]] = values[i]. No index may come twice.
struct ScatterParams {
  int32_t count = 0;
  const int32_t* values = nullptr;   // [count]
  const int64_t* indices = nullptr;  // [count]
  int32_t* to = nullptr;
};

struct SlotsView {
  int32_t* lengths = nullptr;  // [slots]: how many of the tokens have KV
  TokenId* tokens = nullptr;   // [slots, stride]
  int64_t stride = 0;
};

// One sequence of a batch. Its rows compute the slot's next tokens.
struct BatchSequence {
  SlotId slot = -1;  // Negative for padding.
  int32_t first_row = 0;
  int32_t num_rows = 0;
  int32_t output = -1;  // The output that draws its next token, if any.
  // Its SampleRow's bans end once it has this many tokens after its prompt.
  int32_t min_tokens = 0;
};

// Works out all that depends on the slots' lengths. A padding row gets token 0
// at position 0 and cache slot -1, and a padding sequence gets length 0.
struct PrepareBatchParams {
  SlotsView slots;
  int32_t num_tokens = 0;
  const int32_t* row_seqs = nullptr;     // [num_tokens]; negative for padding
  int32_t num_seqs = 0;                  // At most num_tokens.
  const BatchSequence* seqs = nullptr;   // [num_seqs]
  int32_t num_outputs = 0;               // At most num_tokens.
  const int32_t* output_rows = nullptr;  // [num_outputs]

  int32_t block_size = 0;
  int32_t num_groups = 0;
  // Sequence s has its table for group g at g * group_stride + s *
  // table_stride.
  const BlockId* block_tables = nullptr;
  int64_t group_stride = 0;
  int64_t table_stride = 0;

  // The results.
  TokenId* token_ids = nullptr;    // [num_tokens]
  int32_t* positions = nullptr;    // [num_tokens]
  int64_t* cache_slots = nullptr;  // [num_groups, num_tokens]
  int32_t* kv_lens = nullptr;      // [num_seqs]
  // [num_outputs]: each gets its `length`, and loses bans that have ended. One
  // with no `history` is padding, and stays as it is.
  SampleRow* sample_rows = nullptr;
};

// Adds each sequence's rows to its slot's length, and appends the token that it
// drew, if any.
struct AdvanceSlotsParams {
  SlotsView slots;
  int32_t num_seqs = 0;
  const BatchSequence* seqs = nullptr;  // [num_seqs]; no slot twice
  const TokenId* drawn = nullptr;       // By output.
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_STEP_PARAMS_H_
