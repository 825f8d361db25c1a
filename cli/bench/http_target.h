// Sends a load to any server that has OpenAI's completions API.

#ifndef QUIRE_CLI_BENCH_HTTP_TARGET_H_
#define QUIRE_CLI_BENCH_HTTP_TARGET_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "cli/client/access.h"
#include "cli/client/load_target.h"

namespace quire::cli {

// In both functions, `url` is the server's address, with or without /v1 or
// /v1/completions. Its scheme decides on TLS. No proxy is used, and no redirect
// followed.

// The first model that the server lists.
absl::StatusOr<std::string> FirstModel(const std::string& url,
                                       const Access& access);

// Each open request has an HTTP/1.1 connection, which later ones reuse.
absl::StatusOr<std::unique_ptr<LoadTarget>> NewHttpTarget(
    const std::string& url, const std::string& model, const Access& access);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BENCH_HTTP_TARGET_H_
