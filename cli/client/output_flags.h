// The flags that constrain an answer, which generate, chat and batch share.

#ifndef QUIRE_CLI_CLIENT_OUTPUT_FLAGS_H_
#define QUIRE_CLI_CLIENT_OUTPUT_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/flags/command.h"
#include "quire/v1/inference.pb.h"

namespace quire::cli {

// At most one of these is given.
struct OutputFlags {
  bool json_object = false;
  std::string json_schema;
  std::string json_schema_file;
  std::string regex;
  std::vector<std::string> choices;
  std::string grammar_file;
};

FlagGroup FlagsOf(OutputFlags* flags);

// Reads the file that `flags` name, if any. Returns nothing for free text.
absl::StatusOr<std::optional<v1::StructuredOutput>> LoadStructuredOutput(
    const OutputFlags& flags);

}  // namespace quire::cli

#endif  // QUIRE_CLI_CLIENT_OUTPUT_FLAGS_H_
