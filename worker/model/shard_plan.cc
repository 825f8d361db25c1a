#include "worker/model/shard_plan.h"

#include <algorithm>

#include "common/rounding.h"
#include "common/status.h"

namespace quire::worker {
namespace {

// Shares start at multiples of this, so that none cuts a SIMD panel or a
// quantisation group. Only a toy model is too narrow for that, and gets a
// smaller unit.
constexpr int32_t kUnit = 32;

// Part `index` of `total` things cut into `parts` that differ by at most one.
Range Split(int32_t total, int32_t parts, int32_t index) {
  const int32_t base = total / parts;
  const int32_t larger = total % parts;
  return {index * base + std::min(index, larger), base + (index < larger)};
}

void ShareHeads(const ModelConfig& config, Shard& shard) {
  const int32_t group = config.q_heads / config.kv_heads;
  if (shard.num_ranks <= config.kv_heads) {
    shard.kv_heads = Split(config.kv_heads, shard.num_ranks, shard.rank);
    shard.q_heads = shard.kv_heads.Times(group);
    return;
  }
  // Each kv-head is copied to some ranks, which divide its query heads.
  for (int32_t head = 0; head < config.kv_heads; ++head) {
    const Range ranks = Split(shard.num_ranks, config.kv_heads, head);
    if (shard.rank >= ranks.first + ranks.count) continue;
    shard.kv_heads = {head, 1};
    shard.q_heads = Split(group, ranks.count, shard.rank - ranks.first);
    shard.q_heads.first += head * group;
    return;
  }
}

absl::StatusOr<Range> ShareMlp(int32_t columns, const Shard& shard) {
  for (int32_t unit = kUnit; unit > 0; unit /= 2) {
    const int32_t units = DivideUp(columns, unit);
    if (units < shard.num_ranks) continue;
    const Range share = Split(units, shard.num_ranks, shard.rank).Times(unit);
    return Range{share.first, std::min(share.count, columns - share.first)};
  }
  return InvalidArgument("--tp {} is too many ranks for an MLP of {} columns",
                         shard.num_ranks, columns);
}

absl::Status ShareVocab(int32_t vocab_size, Shard& shard) {
  for (int32_t unit = kUnit; unit > 0; unit /= 2) {
    const int32_t size = RoundUp(DivideUp(vocab_size, shard.num_ranks), unit);
    if (size * (shard.num_ranks - 1) >= vocab_size) continue;
    const int32_t first = shard.rank * size;
    shard.vocab = {first, std::min(size, vocab_size - first)};
    shard.padded_vocab = size;
    return absl::OkStatus();
  }
  return InvalidArgument("--tp {} is too many ranks for a vocabulary of {}",
                         shard.num_ranks, vocab_size);
}

}  // namespace

absl::StatusOr<Shard> PlanShard(const ModelConfig& config, int32_t rank,
                                int32_t num_ranks) {
  if (rank < 0 || rank >= num_ranks) {
    return InvalidArgument("--rank {} is not one of {} ranks", rank, num_ranks);
  }
  if (num_ranks > config.q_heads) {
    return InvalidArgument(
        "--tp {} is too many ranks: each needs one of the model's {} query "
        "heads",
        num_ranks, config.q_heads);
  }
  Shard shard = {.rank = rank, .num_ranks = num_ranks};
  ShareHeads(config, shard);
  QUIRE_ASSIGN_OR_RETURN(shard.mlp, ShareMlp(config.mlp_size, shard));
  if (const int32_t width = config.experts.width; width > 0) {
    QUIRE_ASSIGN_OR_RETURN(shard.expert_columns, ShareMlp(width, shard));
  }
  QUIRE_RETURN_IF_ERROR(ShareVocab(config.vocab_size, shard));
  return shard;
}

}  // namespace quire::worker
