#include <algorithm>
#include <random>
#include <string_view>

#include "cli/bench/bench_report.h"
#include "cli/bench/http_target.h"
#include "cli/client/grpc_client.h"
#include "cli/client/server_choice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "common/process/host_limits.h"
#include "common/status.h"

namespace quire::cli {
namespace {

constexpr int kMaxCount = 1 << 24;
constexpr int kWarmUpTokens = 4;
// OpenAI's API does not report the vocabulary size, and no common model has
// fewer tokens.
constexpr int kAssumedVocabSize = 30'000;

Flag LengthsFlag(std::string name, std::string help, LengthRange* lengths) {
  return {
      .name = std::move(name),
      .value_name = "N|A-B",
      .help = std::move(help),
      .expected = fmt::format(
          "a number or a rising range such as 16-136, from 1 to {}", kMaxCount),
      .set =
          [lengths](std::string_view text) {
            const auto parsed = ParseRange(text, 1, kMaxCount);
            if (parsed) *lengths = {parsed->first, parsed->second};
            return parsed.has_value();
          },
      .get = [lengths] { return ToString(*lengths); }};
}

Flag UrlFlag(std::string* url) {
  return Validated(
      TextFlag("--url", "URL",
               "Drive this OpenAI-style server over HTTP instead", url),
      "a URL that starts with http:// or https://",
      [](const std::string& text) {
        return text.starts_with("http://") || text.starts_with("https://");
      });
}

FlagList FlagsOf(LoadOptions* load) {
  return {
      LengthsFlag("--input-tokens", "Tokens of each prompt's own",
                  &load->input_tokens),
      LengthsFlag("--output-tokens", "Tokens in each answer",
                  &load->output_tokens),
      NumberFlag({"--shared-prefix", "Tokens before those, the same in all", 0,
                  kMaxCount},
                 &load->shared_prefix),
      NumberFlag({"--requests",
                  "Requests in all [twice --concurrency; 64 with --rate]", 1,
                  kMaxCount},
                 &load->requests),
      NumberFlag({"--concurrency", "Requests kept in flight", 1, kMaxCount},
                 &load->concurrency),
      Excluding("--concurrency",
                NumberFlag({"--rate", "Poisson arrivals a second, instead",
                            0.001, 1e6},
                           &load->rate)),
      NumberFlag({"--seed", "Decides the order of lengths, and the arrivals", 0,
                  INT32_MAX},
                 &load->seed),
      NumberFlag({"--prompt-seed", "Decides the token ids [new for each run]",
                  0, INT32_MAX},
                 &load->prompt_seed),
      NumberFlag({"--vocab-size",
                  fmt::format("Ids are below this [the model's; with --url {}]",
                              kAssumedVocabSize),
                  1, INT32_MAX},
                 &load->vocab_size)};
}

int NewPromptSeed() { return static_cast<int>(std::random_device()() >> 1); }

// Refuses a load that exceeds the context. The server would cut its answers
// short, and the figures would describe a lighter load than the one requested.
absl::Status CheckFits(const LoadOptions& load,
                       const v1::GetStatusResponse& server) {
  if (!server.ready()) return Unavailable("the server is not ready");
  const int tokens =
      load.shared_prefix + load.input_tokens.max + load.output_tokens.max;
  if (tokens <= server.max_length()) return absl::OkStatus();
  return InvalidArgument(
      "a prompt and its answer come to as many as {} tokens, but the server's "
      "context and KV pool allow {}",
      tokens, server.max_length());
}

absl::Status WarmUp(LoadTarget& target, LoadOptions load,
                    const std::stop_token& stop) {
  load.requests = 1;
  const int tokens = std::min(load.output_tokens.min, kWarmUpTokens);
  load.output_tokens = {tokens, tokens};
  // Another seed keeps the measured prompts out of the prefix cache.
  load.prompt_seed = ~load.prompt_seed;
  QUIRE_ASSIGN_OR_RETURN(const LoadResult result,
                         DriveLoad(target, load, stop, [](int) {}));
  if (result.failed == 0) return absl::OkStatus();
  return Aborted("the warm-up request, with --vocab-size {}, failed: {}",
                 load.vocab_size, result.first_failure);
}

absl::StatusOr<LoadResult> Measure(LoadTarget& target, const LoadOptions& load,
                                   const std::stop_token& stop) {
  return DriveLoad(target, load, stop, [&load](int ended) {
    PrintNote(fmt::format("{} of {} requests done", ended, load.requests));
  });
}

std::optional<double> IdleShare(const v1::GetStatusResponse::Totals& before,
                                const v1::GetStatusResponse::Totals& after) {
  const double idle =
      after.worker_idle_seconds() - before.worker_idle_seconds();
  const double busy =
      after.worker_busy_seconds() - before.worker_busy_seconds();
  if (busy <= 0) return std::nullopt;
  return idle / (idle + busy);
}

absl::StatusOr<BenchReport> MeasureGrpc(const GrpcClient& client,
                                        LoadOptions load, bool warm_up,
                                        const std::stop_token& stop) {
  QUIRE_ASSIGN_OR_RETURN(const auto server, client.GetStatus(stop));
  QUIRE_RETURN_IF_ERROR(CheckFits(load, server));
  if (load.vocab_size == 0) load.vocab_size = server.vocab_size();
  const std::unique_ptr<LoadTarget> target = client.NewLoadTarget();
  if (warm_up) QUIRE_RETURN_IF_ERROR(WarmUp(*target, load, stop));

  QUIRE_ASSIGN_OR_RETURN(const auto before, client.GetStatus(stop));
  BenchReport report{server.model(), "grpc", load};
  QUIRE_ASSIGN_OR_RETURN(report.result, Measure(*target, load, stop));
  // What was measured is worth printing even if the server has gone since.
  if (const auto after = client.GetStatus(stop); after.ok()) {
    report.worker_idle_share = IdleShare(before.totals(), after->totals());
  }
  return report;
}

absl::StatusOr<BenchReport> MeasureHttp(const std::string& url,
                                        const ServerChoice& server,
                                        LoadOptions load, bool warm_up) {
  QUIRE_ASSIGN_OR_RETURN(const Access access, Access::Load(server.access()));
  if (load.vocab_size == 0) load.vocab_size = kAssumedVocabSize;
  BenchReport report{server.model(), "http", load};
  if (report.model.empty()) {
    QUIRE_ASSIGN_OR_RETURN(report.model, FirstModel(url, access));
  }
  RaiseOpenFileLimit();
  QUIRE_ASSIGN_OR_RETURN(const std::unique_ptr<LoadTarget> target,
                         NewHttpTarget(url, report.model, access));
  if (warm_up) QUIRE_RETURN_IF_ERROR(WarmUp(*target, load, {}));
  QUIRE_ASSIGN_OR_RETURN(report.result, Measure(*target, load, {}));
  return report;
}

absl::Status Print(const absl::StatusOr<BenchReport>& report, bool json) {
  QUIRE_RETURN_IF_ERROR(report.status());
  QUIRE_RETURN_IF_ERROR(PrintResult(json ? AsJson(*report) : AsText(*report)));
  const LoadResult& result = report->result;
  if (result.short_answers > 0) {
    PrintNote(fmt::format(
        "warning: {} answers had fewer tokens than were asked for, so this was "
        "a lighter load; the server may not know ignore_eos",
        result.short_answers));
  }
  if (result.altered_prompts > 0) {
    PrintNote(fmt::format(
        "warning: the server counted another length for {} prompts, so it did "
        "not compute the ids that were sent",
        result.altered_prompts));
  }
  if (result.failed == 0) return absl::OkStatus();
  return Aborted("{} of {} requests failed, the first with: {}", result.failed,
                 report->load.requests, result.first_failure);
}

}  // namespace

int RunBench(const Arguments& arguments) {
  LoadOptions load{.prompt_seed = -1};
  bool json = false;
  bool no_warm_up = false;
  std::string url;
  ServerChoice server;
  Command command{
      "quire bench",
      "Measures throughput and latency under a load of random prompts.",
      "quire bench --concurrency 32 --input-tokens 128 --output-tokens 128\n"
      "  quire bench --url http://127.0.0.1:8000 --shared-prefix 1000 "
      "--input-tokens 16-136",
      {{"Options",
        {SwitchFlag("--json", "Print JSON", &json), UrlFlag(&url),
         SwitchFlag("--no-warm-up", "Send no request before the load",
                    &no_warm_up)}},
       {"Load", FlagsOf(&load)}}};
  server.AddFlagsTo(&command, "--url");
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;
  if (load.requests == 0) load.requests = 2 * load.concurrency;
  // With a fixed seed, a second run would find its prompts in the server's
  // prefix cache.
  if (load.prompt_seed < 0) load.prompt_seed = NewPromptSeed();

  if (url.empty()) {
    return server.Run(
        [&](const GrpcClient& client, const std::stop_token& stop) {
          return Print(MeasureGrpc(client, load, !no_warm_up, stop), json);
        });
  }
  if (server.access().uses_tls() && !url.starts_with("https://")) {
    return UsageError(command.name, "--tls and --tls-ca need an https:// URL");
  }
  return ExitCodeOf(Print(MeasureHttp(url, server, load, !no_warm_up), json));
}

}  // namespace quire::cli
