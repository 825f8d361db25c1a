#include "cli/batch/batch_output.h"

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "cli/batch/batch_rows.h"
#include "common/status.h"
#include "fmt/format.h"

namespace quire::cli {
namespace {

constexpr char kJournalSuffix[] = ".resume";

absl::Status CheckNotInput(const std::string& path, const std::string& input) {
  const std::string in = input == "-" ? "/dev/stdin" : input;
  const std::string out = path == "-" ? "/dev/stdout" : path;
  std::error_code ignored;
  if (!IsFile(in) || !std::filesystem::equivalent(in, out, ignored)) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "{} is the input, which is never overwritten; name another OUT",
      path == "-" ? "stdout" : path);
}

}  // namespace

absl::StatusOr<BatchOutput> BatchOutput::Open(Options options) {
  QUIRE_RETURN_IF_ERROR(CheckNotInput(options.path, options.input_path));
  QUIRE_ASSIGN_OR_RETURN(ResultFile file, ResultFile::Open(options.path));
  BatchOutput output(std::move(options), std::move(file));
  if (!output.file_.real_path().empty()) {
    QUIRE_RETURN_IF_ERROR(output.OpenJournal());
  }
  return output;
}

absl::Status BatchOutput::OpenJournal() {
  const std::string path = file_.real_path() + kJournalSuffix;
  QUIRE_RETURN_IF_ERROR(CheckNotInput(path, options_.input_path));
  QUIRE_ASSIGN_OR_RETURN(journal_, Journal::Open(path, file_.real_path()));
  kept_bytes_ = 0;
  if (options_.overwrite) return absl::OkStatus();

  QUIRE_ASSIGN_OR_RETURN(const std::string bytes, journal_->Read());
  absl::StatusOr<JournalContents> contents = JournalContents::Parse(bytes);
  if (!contents.ok()) {
    return Refusal(fmt::format("has a journal, {}, that {}", path,
                               MessageOf(contents.status())));
  }
  // Deleting OUT means starting again, so the journal's copies go too.
  if (file_.is_new()) return journal_->Clear();
  if (file_.size() == 0 && contents->copied_rows().empty()) {
    return absl::OkStatus();
  }
  if (contents->job().empty()) {
    return Refusal(fmt::format("exists, with no {} to resume from", path));
  }
  earlier_ = *std::move(contents);
  QUIRE_RETURN_IF_ERROR(CheckSameJob());
  return ReadEarlierRows();
}

absl::Status BatchOutput::CheckSameJob() {
  std::vector<std::string> differences;
  for (const auto& [name, value] : options_.job) {
    const auto stored = earlier_->job().find(name);
    if (stored == earlier_->job().end() || stored->second != value) {
      differences.push_back(name);
    }
  }
  if (differences.empty()) return absl::OkStatus();
  return Refusal(fmt::format("is from another job, which differs in its {}",
                             fmt::join(differences, " and ")));
}

absl::Status BatchOutput::ReadEarlierRows() {
  QUIRE_ASSIGN_OR_RETURN(const std::string bytes, file_.Read());
  // A power cut can leave zeros in place of the last writes.
  std::string_view rest(bytes.data(), bytes.find_last_not_of('\0') + 1);
  size_t next_index = 0;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const bool ended = line.size() < rest.size();
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    std::optional<Row> row = earlier_->Recognize(line);
    if (!row && !ended && IsTornRow(line)) break;
    const std::optional<size_t> index = IndexOfRow(line);
    if (!row || !index || *index < next_index) {
      return Refusal(fmt::format(
          "has changed since a batch wrote it, in line {}", number));
    }
    next_index = *index + 1;
    if (row->failed) continue;
    if (*index == written_ && ended) {
      ++written_;
      *kept_bytes_ += std::ssize(line) + 1;
    } else {
      waiting_.emplace(*index, *std::move(row));
      displaced_.push_back(*index);
    }
  }
  for (const std::string& text : earlier_->copied_rows()) {
    const std::optional<size_t> index = IndexOfRow(text);
    if (index && !Has(*index)) waiting_.emplace(*index, Row{text});
  }
  return absl::OkStatus();
}

absl::Status BatchOutput::Refusal(std::string_view reason) const {
  return FailedPrecondition(
      "{} {}: name another OUT, or pass --overwrite to replace it",
      file_.name(), reason);
}

absl::Status BatchOutput::Resume(const BatchJob& rest_of_job) {
  options_.job.insert(rest_of_job.begin(), rest_of_job.end());
  return earlier_ ? CheckSameJob() : absl::OkStatus();
}

void BatchOutput::Add(size_t index, Row row) {
  waiting_.emplace(index, std::move(row));
  added_.push_back(index);
}

absl::Status BatchOutput::Commit() {
  if (failure_.ok() && !added_.empty()) failure_ = Save(/*past_gaps=*/false);
  return failure_;
}

absl::Status BatchOutput::Close() {
  QUIRE_RETURN_IF_ERROR(Commit());
  // A run that made no row leaves the old OUT as it was.
  if (journal_ && !journal_begun_ && !earlier_) return absl::OkStatus();
  QUIRE_RETURN_IF_ERROR(Save(/*past_gaps=*/true));
  if (!journal_) return absl::OkStatus();
  QUIRE_RETURN_IF_ERROR(file_.Sync());
  // Compacting only saves space, so a failure does not matter.
  journal_->Compact().IgnoreError();
  return absl::OkStatus();
}

absl::Status BatchOutput::Save(bool past_gaps) {
  std::string bytes;
  size_t count = 0;
  auto end = waiting_.begin();
  for (; end != waiting_.end() && (past_gaps || end->first == written_ + count);
       ++end, ++count) {
    bytes += end->second.text + "\n";
  }
  if (journal_) {
    QUIRE_RETURN_IF_ERROR(Record(written_ + count, /*durable=*/count > 0));
  }
  added_.clear();
  if (count == 0 && !past_gaps) return absl::OkStatus();

  const std::optional<int64_t> kept = std::exchange(kept_bytes_, std::nullopt);
  if (kept && *kept != file_.size()) {
    QUIRE_RETURN_IF_ERROR(file_.Truncate(*kept));
  }
  QUIRE_RETURN_IF_ERROR(file_.Append(bytes));
  written_ += count;
  waiting_.erase(waiting_.begin(), end);
  return absl::OkStatus();
}

absl::Status BatchOutput::BeginJournal() {
  journal_begun_ = true;
  if (!earlier_) {
    // Empty OUT first, or a kill could leave old rows with a new job's journal.
    QUIRE_RETURN_IF_ERROR(file_.Truncate(0));
    return journal_->Restart(options_.job);
  }
  QUIRE_RETURN_IF_ERROR(journal_->Continue(*earlier_));
  earlier_.reset();
  for (const size_t index : std::exchange(displaced_, {})) {
    journal_->RecordCopy(waiting_.at(index));
  }
  return absl::OkStatus();
}

absl::Status BatchOutput::Record(size_t first_gap, bool durable) {
  if (!journal_begun_) QUIRE_RETURN_IF_ERROR(BeginJournal());
  for (const size_t index : added_) {
    const Row& row = waiting_.at(index);
    if (index < first_gap || row.failed) {
      journal_->RecordDigest(row);
    } else {
      journal_->RecordCopy(row);
    }
  }
  return journal_->Write(durable);
}

}  // namespace quire::cli
