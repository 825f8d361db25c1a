#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "cli/batch/batch_driver.h"
#include "cli/batch/batch_progress.h"
#include "cli/batch/batch_rows.h"
#include "cli/batch/result_file.h"
#include "cli/client/server_choice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "common/status.h"

namespace quire::cli {
namespace {

constexpr size_t kMaxFailuresShown = 5;

struct BatchFlags {
  std::string input;
  std::string output;
  std::string format = "auto";
  std::string encoding;
  int concurrency = SchedulerFlags().max_waiting;
  PromptStyle style;
  SamplingFlags sampling;
};

FlagList FlagsOf(BatchFlags* flags) {
  Flag encoding = TextFlag("--encoding", "NAME",
                           "Of IN [UTF-8, UTF-16 or UTF-32]", &flags->encoding);
  encoding.expected = "a name that `iconv -l` lists, such as windows-1252";
  encoding.set = [set = std::move(encoding.set)](const std::string& name) {
    return IsKnownEncoding(name) && set(name);
  };
  return {Required(TextFlag("IN", "", "Plain lines or JSON Lines; - is stdin",
                            &flags->input)),
          Required(TextFlag("OUT", "", "Gets JSON Lines; - is stdout",
                            &flags->output)),
          SystemFlag(&flags->style.system),
          RawFlag(&flags->style),
          ChoiceFlag("--format", "Of IN", {"auto", "lines", "jsonl"},
                     &flags->format),
          encoding,
          NumberFlag({"--concurrency", "Most requests in flight", 1, 1 << 24},
                     &flags->concurrency)};
}

// Not through /dev/stdin, which cannot be opened if it is a socket.
absl::StatusOr<std::string> ReadStdin() {
  std::string bytes;
  std::array<char, 1 << 16> piece;
  while (const ssize_t count = read(STDIN_FILENO, piece.data(), piece.size())) {
    if (count < 0 && errno != EINTR) return ErrnoError("cannot read stdin");
    if (count > 0) bytes.append(piece.data(), count);
  }
  return bytes;
}

struct BatchInput {
  std::vector<TextLine> lines;
  BatchFormat format = BatchFormat::kLines;
};

absl::StatusOr<BatchInput> ReadInput(const BatchFlags& flags) {
  const bool piped = flags.input == "-";
  const auto refusal = [&](std::string_view problem) {
    return InvalidArgument("{} {}", piped ? "stdin" : flags.input, problem);
  };
  QUIRE_ASSIGN_OR_RETURN(const std::string bytes,
                         piped ? ReadStdin() : ReadFile(flags.input));
  auto lines = LinesOf(bytes, flags.encoding);
  if (!lines.ok()) return refusal(MessageOf(lines.status()));
  if (lines->empty()) return refusal("has no prompts");
  absl::StatusOr<BatchFormat> format =
      flags.format == "lines" ? BatchFormat::kLines : BatchFormat::kJsonLines;
  if (flags.format == "auto") format = DetectFormat(flags.input, *lines);
  if (!format.ok()) return refusal(MessageOf(format.status()));
  return BatchInput{*std::move(lines), *format};
}

absl::Status Answer(const GrpcClient& client, BatchRows& rows, int concurrency,
                    const std::stop_token& stop, ResultFile& results,
                    BatchProgress& progress) {
  const auto record = [&](size_t index,
                          const absl::StatusOr<v1::GenerateResponse>& result) {
    if (result.ok()) {
      progress.AddAnswer(result->usage());
    } else {
      progress.AddFailure();
      if (progress.failed() <= kMaxFailuresShown) {
        PrintNote(rows.DescribeFailure(index, result.status()));
      }
    }
    return results.Add(index, rows.Result(index, result));
  };
  const auto server_is_busy = [&] {
    const auto status = client.GetStatus(stop);
    return status.ok() &&
           status->running_sequences() + status->waiting_sequences() > 0;
  };
  const BatchWork work{
      .size = rows.size(),
      .concurrency = static_cast<size_t>(concurrency),
      .request = [&rows](size_t index) { return rows.Request(index); },
      .on_result = record,
      .on_tick = [&progress] { progress.Show(); },
      .server_is_busy = server_is_busy};
  const std::unique_ptr<GenerateCalls> calls = client.NewCalls();
  absl::Status status = DriveBatch(*calls, work, stop);
  status.Update(results.Flush());
  PrintNote(progress.Summary());
  if (!status.ok()) {
    PrintNote(fmt::format("Stopped early, with {} of {} rows written.",
                          results.rows_written(), rows.size()));
  }
  return status;
}

}  // namespace

int RunBatch(const Arguments& arguments) {
  BatchFlags flags;
  ServerChoice server;
  Command command{
      "quire batch",
      "Answers a file of prompts, all at once, and writes a row for each, in "
      "order.\nExits with 4 if some rows are errors.",
      "quire batch prompts.txt answers.jsonl --max-tokens 100",
      {{"Options", FlagsOf(&flags)}, FlagsOf(&flags.sampling)}};
  server.AddFlagsTo(&command);
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;

  // Mistakes in the files are found before a model is loaded.
  absl::StatusOr<BatchInput> input = ReadInput(flags);
  if (!input.ok()) return ExitCodeOf(input.status());
  auto results = ResultFile::Open(flags.output, flags.input);
  if (!results.ok()) return ExitCodeOf(results.status());

  size_t failed = 0;
  const int exit_code =
      server.Run([&](const GrpcClient& client,
                     const std::stop_token& stop) -> absl::Status {
        QUIRE_ASSIGN_OR_RETURN(const auto status, client.GetStatus(stop));
        BatchRows rows(
            std::move(input->lines),
            {input->format, ToSampling(flags.sampling), flags.style, status});
        BatchProgress progress(rows.size());
        QUIRE_RETURN_IF_ERROR(
            Answer(client, rows, flags.concurrency, stop, *results, progress));
        failed = progress.failed();
        return absl::OkStatus();
      });
  return exit_code == 0 && failed > 0 ? kExitSomeRowsFailed : exit_code;
}

}  // namespace quire::cli
