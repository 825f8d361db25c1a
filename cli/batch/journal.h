// The file beside a batch's OUT that lets a later run resume. It names the job
// that OUT's rows answer, has a digest of each row, and has copies of answers
// that wait for an earlier row. docs/use/command-line.md gives its format,
// which every later release must read.

#ifndef QUIRE_CLI_BATCH_JOURNAL_H_
#define QUIRE_CLI_BATCH_JOURNAL_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire::cli {

// The settings that decide a batch's answers, named as in errors. Journals
// store both names and values, so neither may change between releases.
using BatchJob = std::map<std::string, std::string>;

struct Row {
  std::string text;  // One line of JSON, without its newline.
  // An error, or an answer that was cut short. A later run asks again.
  bool failed = false;
};

// What a journal held when it was opened.
class JournalContents {
 public:
  // Leaves out records that are damaged. Errors complete a sentence that starts
  // with the journal's name.
  static absl::StatusOr<JournalContents> Parse(std::string_view bytes);

  const BatchJob& job() const { return job_; }
  const std::vector<std::string>& copied_rows() const { return copied_rows_; }

  // Returns nothing unless this job wrote exactly this row.
  std::optional<Row> Recognize(std::string_view text) const;

 private:
  friend class Journal;

  BatchJob job_;
  std::string header_;
  int64_t size_ = 0;  // Without a torn last record.
  std::unordered_map<std::string, bool> failed_by_digest_;
  std::vector<std::string> copied_rows_;
};

class Journal {
 public:
  // Creates the file unless it exists, and locks it. `out_path` is its OUT.
  static absl::StatusOr<Journal> Open(const std::string& path,
                                      const std::string& out_path);

  Journal(Journal&&) = default;
  Journal& operator=(Journal&&) = default;
  ~Journal();  // Removes a file that is empty.

  absl::StatusOr<std::string> Read() const;

  // Call one of these two before adding any record.
  absl::Status Restart(const BatchJob& job);
  absl::Status Continue(const JournalContents& contents);

  // Empties the file.
  absl::Status Clear();

  // Both record that this job wrote `row`. The second also stores a copy of it.
  void RecordDigest(const Row& row);
  void RecordCopy(const Row& row);

  // Writes the records, which then outlive this process. If `durable`, they
  // outlive a power cut too.
  absl::Status Write(bool durable);

  // Drops the copies of rows, which OUT must have by now.
  absl::Status Compact();

 private:
  Journal(std::string path, FileDescriptor file)
      : path_(std::move(path)), file_(std::move(file)) {}

  absl::Status Truncate(int64_t size);

  std::string path_;
  FileDescriptor file_;
  std::string header_;
  std::string unwritten_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_JOURNAL_H_
