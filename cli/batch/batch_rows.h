// What each line of a batch's input asks for, and the row that answers it.

#ifndef QUIRE_CLI_BATCH_BATCH_ROWS_H_
#define QUIRE_CLI_BATCH_BATCH_ROWS_H_

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/client/request_flags.h"
#include "cli/client/text_file.h"
#include "common/json/tree.h"

namespace quire::cli {

enum class BatchFormat { kLines, kJsonLines };

// Guesses from a file's name and lines. Refuses a file whose lines would be
// mistaken for prompts: a table, or JSON spread over many lines. Errors
// complete a sentence that starts with the name.
absl::StatusOr<BatchFormat> DetectFormat(const std::string& name,
                                         const std::vector<TextLine>& lines);

// The index that a row of BatchRows::Result was made for.
std::optional<size_t> IndexOfRow(std::string_view row);

// Whether `text` is a row whose writing was interrupted.
bool IsTornRow(std::string_view text);

// The server's reply to a line, which may have any HTTP status, or the reason
// why there is no reply.
using RowResult = absl::StatusOr<v1::CallRouteResponse>;

// OK for an answer. Otherwise the error, wherever in `result` it is.
absl::Status StatusOf(const RowResult& result);

// Lines are read when they are needed, so only requests in flight take memory.
class BatchRows {
 public:
  struct Options {
    BatchFormat format = BatchFormat::kLines;
    // These two are for what a line does not set.
    SamplingFlags sampling;
    v1::StructuredOutput structured_output;
    PromptStyle style;
    v1::GetStatusResponse server;
  };

  BatchRows(std::vector<TextLine> lines, Options options);

  size_t size() const { return lines_.size(); }

  absl::StatusOr<v1::CallRouteRequest> Request(size_t index);

  // The row for a line: one line of JSON, without a newline. Names each ignored
  // field on stderr, once.
  std::string Result(size_t index, const RowResult& result);

  // Puts the line's number before the message: "line 7: ...".
  std::string DescribeFailure(size_t index, const absl::Status& error) const;

 private:
  absl::StatusOr<Json> Parse(size_t index) const;
  // Turns a plain line into the body that asks for the same.
  absl::Status ToBody(Json& line);
  void AddSystemPrompt(std::string_view url, Json& body) const;
  void NoteOnce(const std::string& note);

  std::vector<TextLine> lines_;
  Options options_;
  bool openai_file_ = false;  // Decides the shape of an unreadable line's row.
  std::optional<bool> raw_;   // Decided at the first plain prompt.
  std::set<std::string> notes_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_BATCH_ROWS_H_
