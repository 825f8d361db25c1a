#ifndef QUIRE_CLI_BENCH_COMPLETION_STREAM_H_
#define QUIRE_CLI_BENCH_COMPLETION_STREAM_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "cli/client/load_target.h"

namespace quire::cli {

// Counts the tokens in the server-sent events of an OpenAI-style completion. A
// chunk counts the length of its `token_ids`, or without that field, one token
// if it has any text.
class CompletionStream {
 public:
  // Takes the next bytes, split anywhere. Returns how many tokens they bring.
  int Add(std::string_view bytes);

  // OK if the stream so far is a whole answer, with no error in it.
  absl::Status Outcome() const;

  const std::optional<ReportedUsage>& usage() const { return usage_; }

 private:
  int AddLine(std::string_view line);
  int AddEvent(std::string_view data);

  std::string line_;
  std::string data_;
  bool finished_ = false;
  absl::Status error_;
  std::optional<ReportedUsage> usage_;
};

// The message in an error's body, or else the start of the body.
std::string ErrorMessageOf(std::string_view body);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BENCH_COMPLETION_STREAM_H_
