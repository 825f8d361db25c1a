// Lets a command use a running server (--server) or start a private one.

#ifndef QUIRE_CLI_CLIENT_SERVER_CHOICE_H_
#define QUIRE_CLI_CLIENT_SERVER_CHOICE_H_

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "cli/client/access.h"
#include "cli/serve/local_server.h"
#include "common/flags/command.h"

namespace quire::cli {

class GrpcClient;

// A command's work. It must return soon after `stop` is requested.
using ClientJob = std::function<absl::Status(const GrpcClient& client,
                                             const std::stop_token& stop)>;

class ServerChoice {
 public:
  ServerChoice();

  // Adds --server, the access flags and the private server's flags, bound to
  // this object. `exclusive_flag`, if given, is the command's own flag for
  // another kind of server. It excludes all of these but --model and the access
  // flags.
  void AddFlagsTo(Command* command, const std::string& exclusive_flag = "");

  // Runs the job on a thread of its own, and returns the exit code. A stop
  // signal stops the job, except that SIGINT calls `on_interrupt` instead, if
  // that is given. Call it once, before any thread has been started.
  int Run(const ClientJob& job,
          const std::function<void()>& on_interrupt = {}) const;

  const AccessFlags& access() const { return access_; }
  // The value of --model, or empty.
  const std::string& model() const { return private_server_.model.model; }

 private:
  std::string command_name_;
  std::string address_;  // Empty for a private server.
  AccessFlags access_;
  ServerFlags private_server_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_CLIENT_SERVER_CHOICE_H_
