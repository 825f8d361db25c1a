#include "scheduler/engine/pool_size.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "common/status.h"
#include "fmt/format.h"

namespace quire::scheduler {
namespace {

std::string Describe(const ModelShape& shape) {
  return fmt::format(
      "device {}, vocabulary {}, context {}, layer windows [{}], {}, {} tokens "
      "a step",
      shape.device_kind, shape.vocab_size, shape.max_model_len,
      fmt::join(shape.group_windows, ", "), shape.number_types,
      shape.max_batch_tokens);
}

absl::Status CheckShape(int rank, const RankReport& report,
                        const ModelShape& shape) {
  if (report.shape == shape) return absl::OkStatus();
  return FailedPrecondition("ranks disagree: rank {} has {}, not {}", rank,
                            Describe(report.shape), Describe(shape));
}

absl::Status CheckMemory(int rank, const RankReport& report,
                         int64_t num_blocks) {
  const int64_t most = report.kv_bytes_limit / report.kv_bytes_per_block;
  if (num_blocks <= most) return absl::OkStatus();
  return FailedPrecondition(
      "a KV pool of {} blocks does not fit rank {}, which has memory for {} "
      "({} bytes)",
      num_blocks, rank, most, report.kv_bytes_limit);
}

int64_t BlocksWanted(const SchedulerFlags& flags,
                     std::span<const RankReport> reports) {
  if (flags.num_blocks > 0) return flags.num_blocks;
  int64_t blocks = std::numeric_limits<BlockId>::max();
  for (const RankReport& report : reports) {
    const int64_t bytes =
        flags.kv_memory > 0 ? flags.kv_memory : report.kv_bytes_default;
    blocks = std::min(blocks, bytes / report.kv_bytes_per_block);
  }
  return blocks;
}

std::string SourceOfSize(const SchedulerFlags& flags) {
  if (flags.num_blocks > 0) {
    return fmt::format("--num-blocks {}", flags.num_blocks);
  }
  if (flags.kv_memory > 0) {
    return fmt::format("--kv-memory {}", flags.kv_memory);
  }
  return "the workers' free memory (--kv-memory overrides it)";
}

}  // namespace

absl::Status CheckReport(const RankReport& report) {
  const ModelShape& shape = report.shape;
  if (shape.vocab_size > 0 && shape.max_model_len > 0 &&
      shape.max_batch_tokens > 0 && !shape.group_windows.empty() &&
      *std::min_element(shape.group_windows.begin(),
                        shape.group_windows.end()) >= kNoWindow &&
      report.kv_bytes_per_block > 0) {
    return absl::OkStatus();
  }
  return FailedPrecondition("an unusable model: {}, {} KV bytes a block",
                            Describe(shape), report.kv_bytes_per_block);
}

absl::Status CheckFit(int rank, const RankReport& report,
                      const ModelShape& shape, int64_t num_blocks) {
  QUIRE_RETURN_IF_ERROR(CheckShape(rank, report, shape));
  return CheckMemory(rank, report, num_blocks);
}

absl::StatusOr<Limits> ChooseLimits(const SchedulerFlags& flags,
                                    std::span<const RankReport> reports) {
  const ModelShape& shape = reports[0].shape;
  const int64_t num_blocks = BlocksWanted(flags, reports);
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    QUIRE_RETURN_IF_ERROR(CheckShape(rank, reports[rank], shape));
    QUIRE_RETURN_IF_ERROR(WithContext(
        CheckMemory(rank, reports[rank], num_blocks), SourceOfSize(flags)));
  }
  const auto num_groups = static_cast<int32_t>(shape.group_windows.size());
  if (num_blocks < num_groups) {
    return FailedPrecondition(
        "{}: a KV pool of {} blocks is too small; the model needs at least {}, "
        "of {} bytes each",
        SourceOfSize(flags), num_blocks, num_groups,
        reports[0].kv_bytes_per_block);
  }
  return Limits{.vocab_size = shape.vocab_size,
                .max_model_len = shape.max_model_len,
                .block_size = flags.block_size,
                .num_blocks = static_cast<int32_t>(num_blocks),
                .group_windows = shape.group_windows,
                .short_rope_length = shape.short_rope_length};
}

}  // namespace quire::scheduler
