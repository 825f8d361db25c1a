#include <unistd.h>

#include <random>
#include <utility>

#include "cli/batch/batch_driver.h"
#include "cli/batch/batch_output.h"
#include "cli/batch/batch_rows.h"
#include "cli/client/server_choice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "common/crypto/digest.h"
#include "common/files.h"
#include "common/status.h"

namespace quire::cli {
namespace {

struct BatchFlags {
  std::string input;
  std::string output;
  std::string format = "auto";
  std::string encoding = "UTF-8";
  bool overwrite = false;
  int concurrency = SchedulerFlags().max_waiting;
  PromptStyle style;
  SamplingFlags sampling;
  OutputFlags structure;
};

FlagList FlagsOf(BatchFlags* flags) {
  return {Required(TextFlag("IN", "", "Plain lines or JSON Lines; - is stdin",
                            &flags->input)),
          Required(TextFlag("OUT", "", "Gets JSON Lines; - is stdout",
                            &flags->output)),
          SwitchFlag("--overwrite", "Replace what OUT holds, and start again",
                     &flags->overwrite),
          SystemFlag(&flags->style.system),
          RawFlag(&flags->style),
          ChoiceFlag("--format", "Of IN", {"auto", "lines", "jsonl"},
                     &flags->format),
          Validated(TextFlag("--encoding", "NAME",
                             "Of IN, unless it has a byte-order mark",
                             &flags->encoding),
                    "a name that `iconv -l` lists, such as windows-1252",
                    IsKnownEncoding),
          NumberFlag({"--concurrency", "Most requests in flight", 1, 1 << 24},
                     &flags->concurrency)};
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
  // Read the descriptor: /dev/stdin cannot be opened if stdin is a socket.
  QUIRE_ASSIGN_OR_RETURN(
      const std::string bytes,
      piped ? ReadToEnd(STDIN_FILENO, "stdin") : ReadFile(flags.input));
  auto lines = LinesOf(bytes, flags.encoding);
  if (!lines.ok()) return refusal(MessageOf(lines.status()));
  if (lines->empty()) return refusal("has no prompts");
  absl::StatusOr<BatchFormat> format =
      flags.format == "lines" ? BatchFormat::kLines : BatchFormat::kJsonLines;
  if (flags.format == "auto") format = DetectFormat(flags.input, *lines);
  if (!format.ok()) return refusal(MessageOf(format.status()));
  return BatchInput{*std::move(lines), *format};
}

// Journals store these digests. A Protobuf message without maps serialises to
// the same bytes in every release.
BatchJob JobOf(const BatchFlags& flags, const BatchInput& input,
               v1::GenerateRequest settings) {
  // The sampling message comes bare, as journals have always digested it.
  const std::string sampling = settings.sampling().SerializeAsString();
  settings.clear_sampling();
  Digest lines(Digest::Algorithm::kSha256);
  for (const TextLine& line : input.lines) lines.Add(line.text + "\n");
  return {{"input", lines.Finish()},
          {"--format", input.format == BatchFormat::kLines ? "lines" : "jsonl"},
          {"--raw", flags.style.raw ? "true" : "false"},
          {"--system", Sha256(flags.style.system)},
          {"sampling flags", Sha256(sampling + settings.SerializeAsString())}};
}

// Leaves out ranks, threads and the KV pool, so that a job can change hosts.
absl::StatusOr<BatchJob> JobOf(const v1::GetStatusResponse& server) {
  std::string model = server.model_identity();
  if (model.empty() || server.number_types().empty()) {
    if (!server.ready()) return Unavailable("the server is not ready");
    // Nothing shows that a later server has the same weights, so none matches.
    model = fmt::format("unknown {}", std::random_device()());
  }
  return BatchJob{
      {"model", std::move(model)},
      {"number types", server.number_types()},
      {"chat template or server flags", server.settings_identity()}};
}

}  // namespace

int RunBatch(const Arguments& arguments) {
  BatchFlags flags;
  ServerChoice server;
  Command command{
      "quire batch",
      "Answers a file of prompts, all at once, and writes a row for each, in "
      "order.\nRun it again to resume. Exits with 4 if some rows are errors.",
      "quire batch prompts.txt answers.jsonl --max-tokens 100",
      {{"Options", FlagsOf(&flags)},
       FlagsOf(&flags.sampling),
       FlagsOf(&flags.structure)}};
  server.AddFlagsTo(&command);
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;

  // Mistakes in the files are found before a model is loaded.
  absl::StatusOr<BatchInput> input = ReadInput(flags);
  if (!input.ok()) return ExitCodeOf(input.status());
  const auto settings = SettingsOf(flags.sampling, flags.structure);
  if (!settings.ok()) return ExitCodeOf(settings.status());
  auto output = BatchOutput::Open({.path = flags.output,
                                   .input_path = flags.input,
                                   .overwrite = flags.overwrite,
                                   .job = JobOf(flags, *input, *settings)});
  if (!output.ok()) return ExitCodeOf(output.status());

  size_t failed = 0;
  const int exit_code =
      server.Run([&](const GrpcClient& client,
                     const std::stop_token& stop) -> absl::Status {
        QUIRE_ASSIGN_OR_RETURN(const auto status, client.GetStatus(stop));
        QUIRE_ASSIGN_OR_RETURN(const BatchJob job, JobOf(status));
        QUIRE_RETURN_IF_ERROR(output->Resume(job));
        BatchRows rows(std::move(input->lines),
                       {input->format, flags.sampling,
                        settings->structured_output(), flags.style, status});
        QUIRE_ASSIGN_OR_RETURN(
            failed, DriveBatch(client, flags.concurrency, rows, *output, stop));
        return absl::OkStatus();
      });
  return exit_code == 0 && failed > 0 ? kExitSomeRowsFailed : exit_code;
}

}  // namespace quire::cli
