#include <string_view>

#include "cli/chat/conversation.h"
#include "cli/chat/line_reader.h"
#include "cli/client/request_flags.h"
#include "cli/client/server_choice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "common/mutex.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::cli {
namespace {

constexpr std::string_view kQuotes = R"(""")";

constexpr char kHelp[] =
    R"(/system TEXT  Set the system prompt; with no text, remove it
/retry        Answer the last message again
/undo         Forget the last message and its answer
/trim         Forget the older half of the conversation
/clear        Forget all of it
/stats        Show the last answer's speed, and how full the context is
/exit         End, as Ctrl-D does
"""           Begin or end a message of several lines
Ctrl-C stops an answer, or drops what you have typed.)";

// Gives each turn a stop token of its own. Thread-safe.
class Interrupter {
 public:
  std::stop_token NextTurn() {
    const MutexLock lock(mutex_);
    turn_ = {};
    return turn_.get_token();
  }

  void Interrupt() {
    const MutexLock lock(mutex_);
    turn_.request_stop();
  }

 private:
  Mutex mutex_;
  std::stop_source turn_ ABSL_GUARDED_BY(mutex_);
};

// "/undo" is a command, and "/etc/hosts" the start of a message.
bool IsCommand(std::string_view word) {
  return word.starts_with('/') &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) ==
             std::string_view::npos;
}

class ChatLoop {
 public:
  ChatLoop(LineReader& reader, Conversation& conversation)
      : reader_(reader), conversation_(conversation) {}

  // At a terminal an error is printed and the chat continues. With piped input
  // an error ends the chat, since later lines depend on the failed one.
  absl::Status Run(Interrupter& interrupter, const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&] { interrupter.Interrupt(); });
    while (!ended_) {
      const std::stop_token turn = interrupter.NextTurn();
      if (stop.stop_requested()) break;
      const absl::Status status = TakeTurn(turn);
      if (status.ok() || turn.stop_requested()) continue;
      if (ended_ || !reader_.interactive()) return status;
      PrintNote(fmt::format("error: {}", MessageOf(status)));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status TakeTurn(const std::stop_token& stop) {
    QUIRE_ASSIGN_OR_RETURN(std::string message, ReadLine(">>> ", stop));
    const std::string_view line = Trimmed(message);
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    if (IsCommand(word)) {
      return RunCommand(word, Trimmed(line.substr(word.size())), stop);
    }
    if (line.starts_with(kQuotes)) {
      QUIRE_ASSIGN_OR_RETURN(
          message, ReadQuoted(std::string(line.substr(kQuotes.size())), stop));
    }
    if (Trimmed(message).empty()) return absl::OkStatus();
    return WithBlankLine(conversation_.Ask(message, stop));
  }

  // At the end of the input, sets `ended_` and returns an empty line.
  absl::StatusOr<std::string> ReadLine(const std::string& prompt,
                                       const std::stop_token& stop) {
    const auto line = reader_.Read(prompt, stop);
    ended_ = line.ok() ? !line->has_value() : !stop.stop_requested();
    if (!line.ok()) return line.status();
    return line->value_or("");
  }

  absl::StatusOr<std::string> ReadQuoted(std::string text,
                                         const std::stop_token& stop) {
    while (!Trimmed(text).ends_with(kQuotes)) {
      QUIRE_ASSIGN_OR_RETURN(const std::string line, ReadLine("... ", stop));
      if (ended_) return InvalidArgument("the input ends inside {}", kQuotes);
      text += (text.empty() ? "" : "\n") + line;
    }
    text.erase(text.rfind(kQuotes));
    if (text.ends_with('\n')) text.pop_back();
    return text;
  }

  absl::Status RunCommand(std::string_view command, std::string_view argument,
                          const std::stop_token& stop) {
    if (command == "/system") {
      conversation_.set_system(std::string(argument));
      return Confirm(argument.empty() ? "The system prompt is removed."
                                      : "The system prompt is set.");
    }
    if (!argument.empty()) return NoSuchCommand(command, argument);
    if (command == "/retry") return WithBlankLine(conversation_.Retry(stop));
    if (command == "/undo") {
      QUIRE_RETURN_IF_ERROR(conversation_.Undo());
      return Confirm("The last exchange is forgotten.");
    }
    if (command == "/trim") {
      QUIRE_RETURN_IF_ERROR(conversation_.Trim());
      return Confirm("The older half is forgotten.");
    }
    if (command == "/clear") {
      conversation_.Clear();
      return Confirm("The conversation is forgotten.");
    }
    if (command == "/stats") {
      const std::string& statistics = conversation_.statistics();
      PrintNote(statistics.empty() ? "There is no answer yet." : statistics);
    } else if (command == "/help" || command == "/?") {
      PrintNote(kHelp);
    } else if (command == "/exit" || command == "/quit" || command == "/bye") {
      ended_ = true;
    } else {
      return NoSuchCommand(command, argument);
    }
    return absl::OkStatus();
  }

  static absl::Status NoSuchCommand(std::string_view command,
                                    std::string_view argument) {
    return InvalidArgument(
        "there is no command {}{}; /help lists them, and text between {} is "
        "sent as it is",
        command, argument.empty() ? "" : " TEXT", kQuotes);
  }

  absl::Status Confirm(std::string_view message) const {
    if (reader_.interactive()) PrintNote(message);
    return absl::OkStatus();
  }

  // Prints a blank line between an answer and the next prompt.
  absl::Status WithBlankLine(absl::Status answer) const {
    if (reader_.interactive() && (answer.ok() || absl::IsCancelled(answer))) {
      PrintNote("");
    }
    return answer;
  }

  LineReader& reader_;
  Conversation& conversation_;
  bool ended_ = false;
};

absl::Status CheckCanChat(const v1::GetStatusResponse& server) {
  if (server.max_length() == 0) return Unavailable("the server is not ready");
  if (server.has_chat_template()) return absl::OkStatus();
  if (!server.chat_template_error().empty()) {
    return FailedPrecondition("{}", server.chat_template_error());
  }
  return FailedPrecondition(
      "{} has no chat template: give its server one with --chat-template FILE, "
      "or use `quire generate`",
      server.model());
}

}  // namespace

int RunChat(const Arguments& arguments) {
  std::string system;
  SamplingFlags sampling;
  OutputFlags output;
  ServerChoice server;
  Command command{
      "quire chat",
      "Holds a conversation. Each line of stdin is a message; /help lists the "
      "commands.",
      "quire chat --system \"Answer in one sentence.\"",
      {{"Options", {SystemFlag(&system)}},
       FlagsOf(&sampling),
       FlagsOf(&output)}};
  server.AddFlagsTo(&command);
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;
  const auto settings = SettingsOf(sampling, output);
  if (!settings.ok()) return ExitCodeOf(settings.status());

  const auto created = LineReader::Create();
  if (!created.ok()) return ExitCodeOf(created.status());
  LineReader& reader = **created;
  Interrupter interrupter;
  const auto chat = [&](const GrpcClient& client,
                        const std::stop_token& stop) -> absl::Status {
    QUIRE_ASSIGN_OR_RETURN(const auto status, client.GetStatus(stop));
    QUIRE_RETURN_IF_ERROR(CheckCanChat(status));
    if (reader.interactive()) {
      PrintNote(fmt::format("{}. /help lists the commands; Ctrl-D ends.",
                            status.model()));
    }
    Conversation conversation(client, *settings, status.max_length());
    conversation.set_system(system);
    return ChatLoop(reader, conversation).Run(interrupter, stop);
  };
  if (!reader.interactive()) return server.Run(chat);
  return server.Run(chat, [&interrupter] { interrupter.Interrupt(); });
}

}  // namespace quire::cli
