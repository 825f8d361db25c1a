#include "cli/chat/answer_printer.h"
#include "cli/client/request_flags.h"
#include "cli/client/server_choice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "common/status.h"

namespace quire::cli {
namespace {

// The prompt may be empty: some tokenizers add a token to start from.
Flag PromptFlag(std::string* prompt) {
  return Utf8Only({.name = "PROMPT",
                   .help = "What to ask; with --raw, the text to continue",
                   .set =
                       [prompt](const std::string& text) {
                         *prompt = text;
                         return true;
                       },
                   .get = [prompt] { return *prompt; },
                   .required = true});
}

}  // namespace

int RunGenerate(const Arguments& arguments) {
  std::string prompt;
  PromptStyle style;
  SamplingFlags sampling{.max_tokens = kDefaultMaxTokens};
  ServerChoice server;
  Command command{
      "quire generate",
      "Streams the answer to a prompt.",
      "quire generate \"Why is the sky blue?\" --temperature 0",
      {{"Options",
        {PromptFlag(&prompt), SystemFlag(&style.system), RawFlag(&style)}},
       FlagsOf(&sampling)}};
  server.AddFlagsTo(&command);
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;

  return server.Run([&](const GrpcClient& client,
                        const std::stop_token& stop) -> absl::Status {
    QUIRE_ASSIGN_OR_RETURN(const auto status, client.GetStatus(stop));
    v1::GenerateRequest request;
    SetPrompt(prompt, FitToServer(style, status), &request);
    *request.mutable_sampling() = ToSampling(sampling);
    AnswerPrinter printer(AnswerPrinter::Text::kExact);
    QUIRE_RETURN_IF_ERROR(printer.Stream(client, request, stop));
    PrintNote(printer.Summary());
    return absl::OkStatus();
  });
}

}  // namespace quire::cli
