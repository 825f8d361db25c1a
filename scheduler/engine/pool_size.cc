#include "scheduler/engine/pool_size.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <vector>

#include "common/status.h"
#include "fmt/format.h"
#include "proto/step_codec.h"

namespace quire::scheduler {
namespace {

std::string Describe(const RankReport& report) {
  const StepLimits limits = DecodeLimits(report.limits());
  std::vector<int32_t> windows;
  windows.reserve(limits.cache_groups.size());
  for (const CacheSpec& spec : limits.cache_groups)
    windows.push_back(spec.window);
  return fmt::format(
      "device {}, vocabulary {}, context {}, layer windows [{}], {}, {} tokens "
      "a step",
      report.device_kind(), limits.vocab_size, limits.max_model_len,
      fmt::join(windows, ", "), report.number_types(), limits.max_batch_tokens);
}

absl::Status CheckAgreement(int rank, const RankReport& report,
                            const RankReport& other) {
  if (DecodeLimits(report.limits()) == DecodeLimits(other.limits()) &&
      report.number_types() == other.number_types() &&
      report.device_kind() == other.device_kind()) {
    return absl::OkStatus();
  }
  return FailedPrecondition("ranks disagree: rank {} has {}, not {}", rank,
                            Describe(report), Describe(other));
}

absl::Status CheckMemory(int rank, const RankReport& report,
                         int64_t num_blocks) {
  const int64_t max_blocks =
      report.kv_bytes_limit() / report.kv_bytes_per_block();
  if (num_blocks <= max_blocks) return absl::OkStatus();
  return FailedPrecondition(
      "a KV pool of {} blocks does not fit rank {}, which has memory for {} "
      "({} bytes)",
      num_blocks, rank, max_blocks, report.kv_bytes_limit());
}

int64_t BlocksWanted(const SchedulerFlags& flags,
                     std::span<const RankReport> reports) {
  if (flags.num_blocks > 0) return flags.num_blocks;
  int64_t blocks = std::numeric_limits<BlockId>::max();
  for (const RankReport& report : reports) {
    const int64_t bytes =
        flags.kv_memory > 0 ? flags.kv_memory : report.kv_bytes_default();
    blocks = std::min(blocks, bytes / report.kv_bytes_per_block());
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
  const StepLimits limits = DecodeLimits(report.limits());
  const auto sees_nothing = [](const CacheSpec& spec) {
    return spec.is_window() && spec.window < 1;
  };
  if (limits.vocab_size > 0 && limits.max_model_len > 0 &&
      limits.max_batch_tokens > 0 && limits.max_drafts >= 0 &&
      limits.num_groups() > 0 &&
      std::ranges::none_of(limits.cache_groups, sees_nothing) &&
      report.kv_bytes_per_block() > 0) {
    return absl::OkStatus();
  }
  return FailedPrecondition("an unusable model: {}, {} KV bytes a block",
                            Describe(report), report.kv_bytes_per_block());
}

absl::Status CheckFit(int rank, const RankReport& report,
                      const RankReport& other, int64_t num_blocks) {
  QUIRE_RETURN_IF_ERROR(CheckAgreement(rank, report, other));
  return CheckMemory(rank, report, num_blocks);
}

absl::StatusOr<StepLimits> ChooseLimits(const SchedulerFlags& flags,
                                        std::span<const RankReport> reports) {
  StepLimits limits = DecodeLimits(reports[0].limits());
  const int64_t num_blocks = BlocksWanted(flags, reports);
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    QUIRE_RETURN_IF_ERROR(CheckAgreement(rank, reports[rank], reports[0]));
    QUIRE_RETURN_IF_ERROR(WithContext(
        CheckMemory(rank, reports[rank], num_blocks), SourceOfSize(flags)));
  }
  const int32_t num_groups = limits.num_groups();
  if (num_blocks < num_groups) {
    return FailedPrecondition(
        "{}: a KV pool of {} blocks is too small; the model needs at least {}, "
        "of {} bytes each",
        SourceOfSize(flags), num_blocks, num_groups,
        reports[0].kv_bytes_per_block());
  }
  limits.num_blocks = static_cast<int32_t>(num_blocks);
  // The core sizes its tables by these, so they are not taken on trust.
  limits.max_seqs = flags.max_seqs;
  limits.block_size = flags.block_size;
  return limits;
}

}  // namespace quire::scheduler
