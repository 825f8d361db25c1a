// What `quire status` prints, for people and as JSON.

#ifndef QUIRE_CLI_STATUS_STATUS_REPORT_H_
#define QUIRE_CLI_STATUS_STATUS_REPORT_H_

#include <optional>
#include <string>

#include "quire/v1/inference.pb.h"

namespace quire::cli {

// `tokens_per_second` is how fast the server has been generating lately.
std::string AsText(const v1::GetStatusResponse& status,
                   std::optional<double> tokens_per_second = {});
// Every field under its name in the API, with numbers as numbers. An
// `indent` of 0 gives one line.
std::string AsJson(const v1::GetStatusResponse& status, int indent = 2);

}  // namespace quire::cli

#endif  // QUIRE_CLI_STATUS_STATUS_REPORT_H_
