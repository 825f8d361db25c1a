#ifndef QUIRE_CLI_SERVE_READY_MESSAGE_H_
#define QUIRE_CLI_SERVE_READY_MESSAGE_H_

#include <string>

#include "cli/serve/local_server.h"

namespace quire::cli {

// What `quire serve` prints when it is ready: its addresses, and requests that
// work as pasted. The requests refer to the API key, but never show it.
std::string ReadyMessage(const ServerFlags& flags,
                         const std::string& grpc_address,
                         const std::string& http_address);

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_READY_MESSAGE_H_
