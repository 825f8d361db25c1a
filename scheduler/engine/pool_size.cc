#include "scheduler/engine/pool_size.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <vector>

#include "common/status.h"
#include "fmt/format.h"

namespace quire::scheduler {
namespace {

std::string Describe(const RankSettings& settings) {
  const StepLimits& limits = settings.limits;
  std::vector<int32_t> windows;
  windows.reserve(limits.cache_groups.size());
  for (const CacheSpec& spec : limits.cache_groups)
    windows.push_back(spec.window);
  return fmt::format(
      "device {}, vocabulary {}, context {}, layer windows [{}], {}, {} tokens "
      "a step",
      settings.device_kind, limits.vocab_size, limits.max_model_len,
      fmt::join(windows, ", "), settings.number_types, limits.max_batch_tokens);
}

absl::Status CheckSettings(int rank, const RankReport& report,
                           const RankSettings& settings) {
  if (report.settings == settings) return absl::OkStatus();
  return FailedPrecondition("ranks disagree: rank {} has {}, not {}", rank,
                            Describe(report.settings), Describe(settings));
}

absl::Status CheckMemory(int rank, const RankReport& report,
                         int64_t num_blocks) {
  const int64_t max_blocks = report.kv_bytes_limit / report.kv_bytes_per_block;
  if (num_blocks <= max_blocks) return absl::OkStatus();
  return FailedPrecondition(
      "a KV pool of {} blocks does not fit rank {}, which has memory for {} "
      "({} bytes)",
      num_blocks, rank, max_blocks, report.kv_bytes_limit);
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
  const StepLimits& limits = report.settings.limits;
  const auto sees_nothing = [](const CacheSpec& spec) {
    return spec.is_window() && spec.window < 1;
  };
  if (limits.vocab_size > 0 && limits.max_model_len > 0 &&
      limits.max_batch_tokens > 0 && limits.max_drafts >= 0 &&
      limits.num_groups() > 0 &&
      std::ranges::none_of(limits.cache_groups, sees_nothing) &&
      report.kv_bytes_per_block > 0) {
    return absl::OkStatus();
  }
  return FailedPrecondition("an unusable model: {}, {} KV bytes a block",
                            Describe(report.settings),
                            report.kv_bytes_per_block);
}

absl::Status CheckFit(int rank, const RankReport& report,
                      const RankSettings& settings, int64_t num_blocks) {
  QUIRE_RETURN_IF_ERROR(CheckSettings(rank, report, settings));
  return CheckMemory(rank, report, num_blocks);
}

absl::StatusOr<StepLimits> ChooseLimits(const SchedulerFlags& flags,
                                        std::span<const RankReport> reports) {
  const RankSettings& settings = reports[0].settings;
  const int64_t num_blocks = BlocksWanted(flags, reports);
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    QUIRE_RETURN_IF_ERROR(CheckSettings(rank, reports[rank], settings));
    QUIRE_RETURN_IF_ERROR(WithContext(
        CheckMemory(rank, reports[rank], num_blocks), SourceOfSize(flags)));
  }
  const int32_t num_groups = settings.limits.num_groups();
  if (num_blocks < num_groups) {
    return FailedPrecondition(
        "{}: a KV pool of {} blocks is too small; the model needs at least {}, "
        "of {} bytes each",
        SourceOfSize(flags), num_blocks, num_groups,
        reports[0].kv_bytes_per_block);
  }
  StepLimits limits = settings.limits;
  limits.num_blocks = static_cast<int32_t>(num_blocks);
  // The core sizes its tables by these, so they are not taken on trust.
  limits.max_seqs = flags.max_seqs;
  limits.block_size = flags.block_size;
  return limits;
}

}  // namespace quire::scheduler
