// Writes a batch's rows in the order of their indexes, each as soon as those
// before it are there, and takes over the rows of an earlier run of the job.
//
// A row's digest is in the journal before the row is in OUT, and an answer is
// copied to the journal before it is cut from OUT. So a kill at any moment
// loses no committed answer.

#ifndef QUIRE_CLI_BATCH_BATCH_OUTPUT_H_
#define QUIRE_CLI_BATCH_BATCH_OUTPUT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/batch/journal.h"
#include "cli/batch/result_file.h"

namespace quire::cli {

class BatchOutput {
 public:
  struct Options {
    std::string path;        // "-" is stdout.
    std::string input_path;  // "-" is stdin.
    bool overwrite = false;
    BatchJob job;  // The settings that are known without a server.
  };

  // Refuses the input under any name and, unless `overwrite`, a file that holds
  // anything but this job's rows. What OUT holds stays until there is a new
  // row.
  static absl::StatusOr<BatchOutput> Open(Options options);

  // Takes the rest of the job, and the answers that an earlier run left. Its
  // error rows are not taken over, as their cause may have passed. Call it
  // once, before the methods below.
  absl::Status Resume(const BatchJob& rest_of_job);

  bool Has(size_t index) const {
    return index < written_ || waiting_.contains(index);
  }

  void Add(size_t index, Row row);

  // Saves the rows that were added. After a failure nothing more is written.
  absl::Status Commit();

  // Commits, and then writes the rows that still wait for earlier ones.
  absl::Status Close();

  size_t rows_held() const { return written_ + waiting_.size(); }
  size_t rows_written() const { return written_; }

 private:
  BatchOutput(Options options, ResultFile file)
      : options_(std::move(options)), file_(std::move(file)) {}

  absl::Status OpenJournal();
  absl::Status CheckSameJob();
  absl::Status ReadEarlierRows();
  absl::Status Refusal(std::string_view reason) const;

  absl::Status Save(bool past_gaps);
  absl::Status BeginJournal();
  absl::Status Record(size_t first_gap, bool durable);

  Options options_;
  ResultFile file_;
  std::optional<Journal> journal_;  // None for a stream.
  // Until this run first saves: the journal that it continues, if any.
  std::optional<JournalContents> earlier_;
  bool journal_begun_ = false;
  // Until OUT is first written: how many of its bytes stay where they are.
  std::optional<int64_t> kept_bytes_;

  size_t written_ = 0;
  std::map<size_t, Row> waiting_;
  std::vector<size_t> added_;      // Rows of `waiting_` that are not yet saved.
  std::vector<size_t> displaced_;  // Rows of `waiting_` that only OUT has.
  absl::Status failure_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_BATCH_OUTPUT_H_
