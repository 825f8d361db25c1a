// Validates lengths, block ids and slots on the host, so that no kernel sees a
// bad one.

#ifndef QUIRE_KERNELS_LIBRARY_HOST_BATCH_H_
#define QUIRE_KERNELS_LIBRARY_HOST_BATCH_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/library/quire_attention.h"

namespace quire::kernels::library {

// A caller's batch, packed into one array so that a single copy uploads it.
class HostBatch {
 public:
  static absl::StatusOr<HostBatch> Read(const QuireBatch& batch,
                                        const Backend& backend);

  std::span<const int32_t> words() const { return words_; }
  const OperandLimits& limits() const { return limits_; }

  // Returns the params that the batch determines, given a copy of words().
  AttentionParams Params(const int32_t* words) const;

  absl::Status CheckFits(const KvShape& shape, int32_t num_blocks) const;
  // Returns OK if each query's token has its own slot to be appended to.
  const absl::Status& appendable() const { return appendable_; }

 private:
  HostBatch() = default;

  absl::Status ReadLengths(const QuireBatch& batch);
  absl::Status ReadOffsets(const QuireBatch& batch);
  absl::Status ReadTables(const QuireBatch& batch);
  absl::Status CheckAppendable() const;

  // q_starts, kv_lens, the q and k offsets, and the tables.
  std::vector<int32_t> words_;
  OperandLimits limits_;  // This batch's exact sizes.
  int table_width_ = 0;
  bool causal_ = true;
  int32_t window_left_ = kNoWindow;
  bool only_decodes_ = true;
  int32_t largest_block_ = -1;
  int largest_blocks_seq_ = 0;
  absl::Status appendable_;
};

absl::Status CheckSlots(std::span<const int64_t> slots, int64_t num_slots);

absl::Status TablesFromPageLists(const QuirePageLists& lists,
                                 int32_t* block_tables, int32_t* kv_lens);

}  // namespace quire::kernels::library

#endif  // QUIRE_KERNELS_LIBRARY_HOST_BATCH_H_
