#include "cli/serve/ready_message.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "common/crypto/secret.h"
#include "common/escape.h"
#include "common/files.h"
#include "common/process/own_folder.h"
#include "fmt/core.h"

namespace quire::cli {
namespace {

constexpr std::string_view kPrompt = R"("The capital of France is")";

std::string ShellQuote(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/.:_-").find(static_cast<char>(c)) !=
               std::string_view::npos;
  };
  if (std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

// Makes the path absolute, since the command may be pasted in another folder.
std::string ShellPath(const std::string& path) {
  std::error_code ignored;
  return ShellQuote(std::filesystem::absolute(path, ignored).string());
}

// The tarball's programs find their libraries only through its launchers.
std::filesystem::path OwnCommand() {
  const std::filesystem::path folder = OwnFolder();
  const bool has_launcher = folder.filename().native().starts_with("libexec") &&
                            IsFile(folder.parent_path() / "bin/quire");
  return (has_launcher ? folder.parent_path() / "bin" : folder) / "quire";
}

// Replaces a wildcard host with localhost: a client cannot connect to a
// wildcard, and no certificate names one.
std::string ClientAddress(const std::string& address) {
  const bool wildcard =
      address.starts_with("0.0.0.0:") || address.starts_with("[::]:");
  return wildcard ? "localhost" + address.substr(address.rfind(':')) : address;
}

// Whether a client could use the server's key file. A pipe cannot be reread.
bool HoldsOneKey(const std::string& file) {
  return IsFile(file) && ReadSecret({.file = file}).ok();
}

// The TLS and API key flags that each client needs, with a space before every
// flag.
struct ClientFlags {
  std::string quire;
  std::string curl;
  std::string grpcurl;
  std::string notes;
};

ClientFlags ClientFlagsFor(const SchedulerFlags& flags) {
  ClientFlags client = {.grpcurl = " -plaintext"};
  if (!flags.tls_cert.empty()) {
    const std::string certificate = ShellPath(flags.tls_cert);
    client = {.quire = " --tls-ca " + certificate,
              .curl = " --cacert " + certificate,
              .grpcurl = " -cacert " + certificate,
              .notes = "The host must be one that the certificate names.\n"};
  }
  const char* const variable = std::getenv("QUIRE_API_KEY");
  std::string key;
  if (HoldsOneKey(flags.api_key_file)) {
    key = fmt::format("$(cat {})", ShellPath(flags.api_key_file));
    client.quire += " --api-key-file " + ShellPath(flags.api_key_file);
  } else if (!flags.api_key_file.empty() || !flags.api_key.empty() ||
             (variable != nullptr && *variable != '\0')) {
    key = "$QUIRE_API_KEY";
    client.notes +=
        "First export QUIRE_API_KEY, set to a key of this server.\n";
  }
  if (!key.empty()) {
    const std::string header =
        fmt::format(R"( -H "Authorization: Bearer {}")", key);
    client.curl += header;
    client.grpcurl += header;
  }
  return client;
}

}  // namespace

std::string ReadyMessage(const ServerFlags& flags,
                         const std::string& grpc_address,
                         const std::string& http_address) {
  if (http_address.empty()) {
    return fmt::format("Quire is ready on {}\n", grpc_address);
  }
  const ClientFlags client = ClientFlagsFor(flags.scheduler);
  const char* const scheme =
      flags.scheduler.tls_cert.empty() ? "http" : "https";
  const std::string model =
      ServedModelNames(flags.model, flags.scheduler).front();
  const std::string grpc = ShellQuote(ClientAddress(grpc_address));
  const std::string commands[] = {
      fmt::format("{} generate --server {}{} --raw --max-tokens 32 {}",
                  ShellPath(OwnCommand()), grpc, client.quire, kPrompt),
      fmt::format("curl{} {} -H 'Content-Type: application/json' -d {}",
                  client.curl,
                  ShellQuote(fmt::format("{}://{}/v1/completions", scheme,
                                         ClientAddress(http_address))),
                  ShellQuote(fmt::format(
                      R"({{"model": {}, "prompt": {}, "max_tokens": 32}})",
                      Quoted(model), kPrompt))),
      fmt::format(
          R"(grpcurl{} -d '{{"prompt": {}, "sampling": {{"max_tokens": 32}}}}' {} quire.v1.Inference/Generate)",
          client.grpcurl, kPrompt, grpc)};
  return fmt::format(
      "Quire is ready on {}\n"
      "That is gRPC. The OpenAI-style API is at {}://{}/v1\n\n"
      "{}Try one of these from another terminal (grpcurl is a separate "
      "program):\n\n  {}\n\n  {}\n\n  {}\n\n",
      grpc_address, scheme, http_address, client.notes, commands[0],
      commands[1], commands[2]);
}

}  // namespace quire::cli
