#include "kernels/cpu/attention/sharing.h"

#include <algorithm>

namespace quire::kernels {
namespace {

int TokensOf(const AttentionBatch& batch, int seq) {
  return batch.q_starts[seq + 1] - batch.q_starts[seq];
}

}  // namespace

std::span<const int32_t> SharableBlocks(const AttentionParams& params,
                                        int seq) {
  const AttentionBatch& batch = params.batch;
  const int tokens = TokensOf(batch, seq);
  const int kv_len = batch.kv_lens[seq];
  if (tokens == 0 || FirstVisibleKey(params, kv_len - tokens) > 0 ||
      (params.rope.enabled() && params.rope.k_offsets != nullptr)) {
    return {};
  }
  return {batch.block_tables + seq * batch.block_table_stride,
          static_cast<size_t>(kv_len / params.cache.shape.block_size)};
}

void ListBySharing(const AttentionParams& params, int max_tokens,
                   std::vector<SharingSequence>& list) {
  list.clear();
  const auto add = [&](bool sharers) {
    for (int seq = 0; seq < params.batch.num_seqs; ++seq) {
      const int tokens = TokensOf(params.batch, seq);
      if (tokens == 0 || params.batch.kv_lens[seq] == 0) continue;
      if ((tokens <= max_tokens) == sharers) list.push_back({seq});
    }
  };
  add(/*sharers=*/true);
  // In lexicographic order, the sequences with any given prefix are adjacent.
  std::sort(list.begin(), list.end(), [&](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(SharableBlocks(params, a.seq),
                                                SharableBlocks(params, b.seq));
  });
  for (size_t i = 1; i < list.size(); ++i) {
    const auto own = SharableBlocks(params, list[i].seq);
    const auto differs =
        std::ranges::mismatch(own, SharableBlocks(params, list[i - 1].seq)).in1;
    const int keys = (differs - own.begin()) * params.cache.shape.block_size;
    if (keys >= kMinSharedKeys) list[i].shared_keys = keys;
  }
  add(/*sharers=*/false);
}

}  // namespace quire::kernels
