#include "cli/chat/answer_printer.h"
#include "cli/client/request_flags.h"
#include "cli/client/server_choice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "common/status.h"

namespace quire::cli {

int RunGenerate(const Arguments& arguments) {
  std::string prompt;
  PromptStyle style;
  SamplingFlags sampling{.max_tokens = kDefaultMaxTokens};
  OutputFlags output;
  ServerChoice server;
  // The prompt may be empty: some tokenizers add a token to start from.
  const Flag prompt_flag = Required(Utf8Only(StringFlag(
      "PROMPT", "", "What to ask; with --raw, the text to continue", &prompt)));
  Command command{
      "quire generate",
      "Streams the answer to a prompt.",
      "quire generate \"Why is the sky blue?\" --temperature 0",
      {{"Options", {prompt_flag, SystemFlag(&style.system), RawFlag(&style)}},
       FlagsOf(&sampling),
       FlagsOf(&output)}};
  server.AddFlagsTo(&command);
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;
  absl::StatusOr<v1::GenerateRequest> settings = SettingsOf(sampling, output);
  if (!settings.ok()) return ExitCodeOf(settings.status());

  return server.Run([&](const GrpcClient& client,
                        const std::stop_token& stop) -> absl::Status {
    QUIRE_ASSIGN_OR_RETURN(const auto status, client.GetStatus(stop));
    v1::GenerateRequest& request = *settings;
    if (NeedsRawPrompt(style, status)) {
      request.set_prompt(RawPrompt(prompt, style));
    } else {
      v1::Chat* const chat = request.mutable_chat();
      if (!style.system.empty()) AddMessage("system", style.system, chat);
      AddMessage("user", prompt, chat);
    }
    AnswerPrinter printer(AnswerPrinter::Text::kExact);
    QUIRE_RETURN_IF_ERROR(printer.Stream(client, request, stop));
    PrintNote(printer.Summary());
    // A script that reads the answer relies on its shape.
    if (request.has_structured_output() && printer.cut_short()) {
      return FailedPrecondition(
          "the answer was cut short after {} tokens, so it may not have the "
          "shape that was asked for; see --max-tokens",
          printer.usage().completion_tokens());
    }
    return absl::OkStatus();
  });
}

}  // namespace quire::cli
