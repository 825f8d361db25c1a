#include "cli/bench/bench_report.h"

#include <string_view>

#include "cli/output.h"
#include "common/json/tree.h"
#include "fmt/core.h"

namespace quire::cli {
namespace {

std::string LatencyRow(std::string_view label,
                       const std::optional<Percentiles>& seconds) {
  if (!seconds) return "";
  return ReportLine(label, "p50 {:.1f} ms, p90 {:.1f} ms, p99 {:.1f} ms",
                    seconds->p50 * 1e3, seconds->p90 * 1e3, seconds->p99 * 1e3);
}

Json Milliseconds(const std::optional<Percentiles>& seconds) {
  if (!seconds) return nullptr;
  return Json::Object{{"p50", seconds->p50 * 1e3},
                      {"p90", seconds->p90 * 1e3},
                      {"p99", seconds->p99 * 1e3}};
}

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace

std::string AsText(const BenchReport& report) {
  const LoadOptions& load = report.load;
  const LoadResult& result = report.result;
  std::string text = ReportLine("Model", "{}", report.model);
  text += ReportLine("Load", "{}{} tokens in, {} out, {}",
                     load.shared_prefix > 0
                         ? fmt::format("{} shared + ", load.shared_prefix)
                         : "",
                     ToString(load.input_tokens), ToString(load.output_tokens),
                     load.rate ? fmt::format("{} requests a second", *load.rate)
                               : fmt::format("{} at a time", load.concurrency));
  text += ReportLine("Requests", "{} completed, {} failed, in {:.2f} s",
                     result.completed, result.failed, result.wall_seconds);
  text += ReportLine("Tokens", "{} in{}, {} out", result.input_tokens,
                     result.cached_tokens
                         ? fmt::format(" ({} cached)", *result.cached_tokens)
                         : "",
                     result.output_tokens);
  text += ReportLine("Output throughput", "{:.1f} tokens/s",
                     result.output_tokens_per_second());
  text += ReportLine("Total throughput", "{:.1f} tokens/s",
                     result.total_tokens_per_second());
  text += LatencyRow("Time to first token", result.time_to_first_token);
  text += LatencyRow("Inter-token time", result.inter_token_time);
  if (report.worker_idle_share) {
    text +=
        ReportLine("Workers idle", "{:.2f}%", *report.worker_idle_share * 100);
  }
  return text;
}

std::string AsJson(const BenchReport& report) {
  const LoadOptions& load = report.load;
  const LoadResult& result = report.result;
  const Json json = Json::Object{
      {"model", report.model},
      {"protocol", report.protocol},
      {"requests", load.requests},
      {"concurrency", load.rate ? Json() : Json(load.concurrency)},
      {"rate", OrNull(load.rate)},
      {"shared_prefix", load.shared_prefix},
      {"seed", load.seed},
      {"prompt_seed", load.prompt_seed},
      {"completed", result.completed},
      {"failed", result.failed},
      {"short_answers", result.short_answers},
      {"altered_prompts", result.altered_prompts},
      {"wall_seconds", result.wall_seconds},
      {"input_tokens", result.input_tokens},
      {"cached_tokens", OrNull(result.cached_tokens)},
      {"output_tokens", result.output_tokens},
      {"output_tokens_per_second", result.output_tokens_per_second()},
      {"total_tokens_per_second", result.total_tokens_per_second()},
      {"time_to_first_token_ms", Milliseconds(result.time_to_first_token)},
      {"inter_token_ms", Milliseconds(result.inter_token_time)},
      {"worker_idle_share", OrNull(report.worker_idle_share)},
  };
  return json.Dump(/*indent=*/2) + "\n";
}

}  // namespace quire::cli
