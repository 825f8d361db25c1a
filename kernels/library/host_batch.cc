#include "kernels/library/host_batch.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "common/rounding.h"
#include "common/status.h"
#include "kernels/library/operands.h"

namespace quire::kernels::library {
namespace {

// Kernels count positions, rows and work in 32 bits, with room to round up.
constexpr int kMaxPosition = 1 << 28;
constexpr int kMaxQueries = 1 << 28;  // Tokens, or sequences, times heads.
constexpr int kMaxHeads = 4096;
constexpr int kMaxSeqs = 1 << 20;

absl::Status CheckRange(std::string_view name, int64_t value, int64_t min_value,
                        int64_t max_value) {
  if (value >= min_value && value <= max_value) return absl::OkStatus();
  return InvalidArgument("{} is {}; it must be from {} to {}", name, value,
                         min_value, max_value);
}

template <typename T>
absl::Status CheckElement(std::string_view name, const T* array, int64_t index,
                          int64_t min_value, int64_t max_value) {
  if (array == nullptr) return InvalidArgument("{} is null", name);
  if (array[index] >= min_value && array[index] <= max_value)
    return absl::OkStatus();
  return CheckRange(fmt::format("{}[{}]", name, index), array[index], min_value,
                    max_value);
}

absl::Status CheckDifferent(std::vector<int64_t> slots) {
  std::erase(slots, -1);
  std::sort(slots.begin(), slots.end());
  const auto twice = std::adjacent_find(slots.begin(), slots.end());
  if (twice == slots.end()) return absl::OkStatus();
  return InvalidArgument("two tokens would be stored in slot {}", *twice);
}

absl::Status CheckPageLists(const QuirePageLists& lists) {
  QUIRE_RETURN_IF_ERROR(
      CheckElement("indptr", lists.indptr, 0, 0, lists.num_indices));
  for (int seq = 0; seq < lists.num_seqs; ++seq) {
    QUIRE_RETURN_IF_ERROR(CheckElement("indptr", lists.indptr, seq + 1,
                                       lists.indptr[seq], lists.num_indices));
    const int pages = lists.indptr[seq + 1] - lists.indptr[seq];
    if (pages == 0) continue;
    if (pages > lists.table_width) {
      return InvalidArgument("sequence {} has {} pages, but table_width is {}",
                             seq, pages, lists.table_width);
    }
    QUIRE_RETURN_IF_ERROR(CheckElement("last_page_lens", lists.last_page_lens,
                                       seq, 1, lists.block_size));
    QUIRE_RETURN_IF_ERROR(CheckRange(
        "a sequence's length",
        int64_t{pages - 1} * lists.block_size + lists.last_page_lens[seq], 1,
        kMaxPosition));
    for (int i = lists.indptr[seq]; i < lists.indptr[seq + 1]; ++i) {
      QUIRE_RETURN_IF_ERROR(CheckElement("indices", lists.indices, i, -1,
                                         std::numeric_limits<int32_t>::max()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<HostBatch> HostBatch::Read(const QuireBatch& batch,
                                          const Backend& backend) {
  HostBatch read;
  QUIRE_ASSIGN_OR_RETURN(read.limits_.kv, ReadShape(batch.shape, backend));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("block_size", batch.shape.block_size, 1, kMaxPosition));
  QUIRE_RETURN_IF_ERROR(CheckRange("q_heads", batch.q_heads, 1, kMaxHeads));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("num_seqs", batch.num_seqs, 0,
                 std::min(kMaxSeqs, kMaxQueries / batch.q_heads)));
  QUIRE_RETURN_IF_ERROR(CheckRange("sliding_window", batch.sliding_window, 0,
                                   std::numeric_limits<int32_t>::max()));
  QUIRE_RETURN_IF_ERROR(CheckAttentionSettings(
      {.q_heads = batch.q_heads, .cache = {.shape = read.limits_.kv}},
      backend.attention_rules()));
  read.limits_.seqs = batch.num_seqs;
  read.limits_.q_heads = batch.q_heads;
  read.causal_ = batch.non_causal == 0;
  QUIRE_RETURN_IF_ERROR(read.ReadLengths(batch));
  // A longer window hides nothing, and could overflow.
  if (batch.sliding_window < read.limits_.kv_len) {
    read.window_left_ = batch.sliding_window - 1;
  }
  QUIRE_RETURN_IF_ERROR(read.ReadOffsets(batch));
  QUIRE_RETURN_IF_ERROR(read.ReadTables(batch));
  read.appendable_ = read.CheckAppendable();
  return read;
}

absl::Status HostBatch::ReadLengths(const QuireBatch& batch) {
  QUIRE_RETURN_IF_ERROR(CheckElement("q_starts", batch.q_starts, 0, 0, 0));
  for (int seq = 0; seq < batch.num_seqs; ++seq) {
    QUIRE_RETURN_IF_ERROR(CheckElement("q_starts", batch.q_starts, seq + 1,
                                       batch.q_starts[seq],
                                       kMaxQueries / batch.q_heads));
    QUIRE_RETURN_IF_ERROR(
        CheckElement("kv_lens", batch.kv_lens, seq, 0, kMaxPosition));
    limits_.kv_len = std::max(limits_.kv_len, batch.kv_lens[seq]);
    only_decodes_ &= batch.q_starts[seq + 1] - batch.q_starts[seq] <= 1;
  }
  limits_.tokens = batch.q_starts[batch.num_seqs];
  words_.assign(batch.q_starts, batch.q_starts + batch.num_seqs + 1);
  words_.insert(words_.end(), batch.kv_lens, batch.kv_lens + batch.num_seqs);
  return absl::OkStatus();
}

absl::Status HostBatch::ReadOffsets(const QuireBatch& batch) {
  for (const auto& [name, offsets] :
       {std::pair("rope_q_offsets", batch.rope_q_offsets),
        std::pair("rope_k_offsets", batch.rope_k_offsets)}) {
    for (int seq = 0; seq < batch.num_seqs; ++seq) {
      words_.push_back(offsets == nullptr ? 0 : offsets[seq]);
      if (offsets == nullptr) continue;
      QUIRE_RETURN_IF_ERROR(
          CheckElement(name, offsets, seq, -kMaxPosition, kMaxPosition));
    }
  }
  return absl::OkStatus();
}

absl::Status HostBatch::ReadTables(const QuireBatch& batch) {
  const int block_size = batch.shape.block_size;
  const bool paged = batch.block_tables != nullptr;
  table_width_ = DivideUp(limits_.kv_len, block_size);
  if (!paged && table_width_ > 1) {
    return InvalidArgument(
        "block_tables is null, but a sequence of {} tokens does not fit in one "
        "block of {}",
        limits_.kv_len, block_size);
  }
  if (paged && table_width_ > batch.table_width) {
    return InvalidArgument(
        "table_width is {}, but a sequence of {} tokens has {} blocks",
        batch.table_width, limits_.kv_len, table_width_);
  }
  for (int seq = 0; seq < batch.num_seqs; ++seq) {
    const size_t table = words_.size();
    words_.resize(table + table_width_, -1);
    const int q_len = batch.q_starts[seq + 1] - batch.q_starts[seq];
    const int kv_len = batch.kv_lens[seq];
    if (q_len == 0) continue;
    const int first_live = window_left_ == kNoWindow
                               ? 0
                               : std::max(kv_len - q_len - window_left_, 0);
    for (int i = first_live / block_size; i < DivideUp(kv_len, block_size);
         ++i) {
      const int32_t block =
          paged ? batch.block_tables[int64_t{seq} * batch.table_width + i]
                : seq;
      if (block < 0) {
        return InvalidArgument(
            "block_tables[{}][{}] is {}, but the sequence has tokens there",
            seq, i, block);
      }
      words_[table + i] = block;
      if (block <= largest_block_) continue;
      largest_block_ = block;
      largest_blocks_seq_ = seq;
    }
  }
  return absl::OkStatus();
}

absl::Status HostBatch::CheckAppendable() const {
  const AttentionBatch batch = Params(words_.data()).batch;
  const int block_size = limits_.kv.block_size;
  std::vector<int64_t> slots;
  for (int seq = 0; seq < batch.num_seqs; ++seq) {
    const int q_len = batch.q_starts[seq + 1] - batch.q_starts[seq];
    const int kv_len = batch.kv_lens[seq];
    if (kv_len == 0) continue;
    if (q_len > kv_len) {
      return InvalidArgument(
          "sequence {} would append {} tokens, but kv_lens, which counts them, "
          "says {}",
          seq, q_len, kv_len);
    }
    const int32_t* table = batch.block_tables + seq * batch.block_table_stride;
    for (int j = kv_len - q_len; j < kv_len; ++j) {
      slots.push_back(int64_t{table[j / block_size]} * block_size +
                      j % block_size);
    }
  }
  return CheckDifferent(std::move(slots));
}

AttentionParams HostBatch::Params(const int32_t* words) const {
  const int seqs = limits_.seqs;
  const int32_t* const kv_lens = words + seqs + 1;
  return {
      .q_heads = limits_.q_heads,
      .cache = {.shape = limits_.kv},
      .batch = {.num_seqs = seqs,
                .q_starts = words,
                .kv_lens = kv_lens,
                .block_tables = kv_lens + 3 * seqs,
                .block_table_stride = table_width_,
                .only_decodes = only_decodes_},
      .causal = causal_,
      .window_left = window_left_,
      .rope = {.q_offsets = kv_lens + seqs, .k_offsets = kv_lens + 2 * seqs}};
}

absl::Status HostBatch::CheckFits(const KvShape& shape,
                                  int32_t num_blocks) const {
  if (shape != limits_.kv) {
    return InvalidArgument("the cache's shape is not the one that was planned");
  }
  if (largest_block_ < num_blocks) return absl::OkStatus();
  return InvalidArgument("sequence {} has block {}, but num_blocks is {}",
                         largest_blocks_seq_, largest_block_, num_blocks);
}

absl::Status CheckSlots(std::span<const int64_t> slots, int64_t num_slots) {
  for (size_t i = 0; i < slots.size(); ++i) {
    QUIRE_RETURN_IF_ERROR(
        CheckElement("slots", slots.data(), i, -1, num_slots - 1));
  }
  return CheckDifferent({slots.begin(), slots.end()});
}

absl::Status TablesFromPageLists(const QuirePageLists& lists,
                                 int32_t* block_tables, int32_t* kv_lens) {
  QUIRE_RETURN_IF_ERROR(CheckRange("num_seqs", lists.num_seqs, 0, kMaxSeqs));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("block_size", lists.block_size, 1, kMaxPosition));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("table_width", lists.table_width, 0, kMaxPosition));
  if (lists.num_seqs == 0) return absl::OkStatus();
  if (kv_lens == nullptr ||
      (block_tables == nullptr && lists.table_width > 0)) {
    return InvalidArgument("block_tables or kv_lens is null");
  }
  QUIRE_RETURN_IF_ERROR(CheckPageLists(lists));
  for (int seq = 0; seq < lists.num_seqs; ++seq) {
    const int pages = lists.indptr[seq + 1] - lists.indptr[seq];
    int32_t* const table = block_tables + int64_t{seq} * lists.table_width;
    std::fill_n(table, lists.table_width, -1);
    kv_lens[seq] = 0;
    if (pages == 0) continue;
    std::copy_n(lists.indices + lists.indptr[seq], pages, table);
    kv_lens[seq] = (pages - 1) * lists.block_size + lists.last_page_lens[seq];
  }
  return absl::OkStatus();
}

}  // namespace quire::kernels::library
