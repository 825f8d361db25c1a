#include "cli/batch/journal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <unordered_set>

#include "common/crypto/digest.h"
#include "common/files.h"
#include "common/json/tree.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::cli {
namespace {

constexpr char kVersionField[] = "quire_batch_journal";
constexpr int kVersion = 1;
constexpr size_t kDigestLength = 16;
constexpr std::string_view kFailed = "!";
constexpr std::string_view kCopySeparator = " ";

// The digest covers the header, so no record can match another job's row.
std::string DigestOf(std::string_view header, std::string_view row) {
  return Sha256(std::string(header).append(row)).substr(0, kDigestLength);
}

std::string HeaderOf(const BatchJob& job) {
  const Json header = Json::Object{
      {kVersionField, kVersion}, {"job", Json::Object(job.begin(), job.end())}};
  return header.Dump();
}

absl::StatusOr<BatchJob> ParseHeader(std::string_view line) {
  const Json header = Json::Parse(line, "it").value_or(Json());
  const int64_t* const version = header[kVersionField].integer();
  if (version != nullptr && *version != kVersion) {
    return FailedPrecondition("has version {}, which needs a later Quire",
                              *version);
  }
  if (version == nullptr || header["job"].object() == nullptr) {
    return DataLoss("is damaged, or is not a batch's journal");
  }
  BatchJob job;
  for (const auto& [name, value] : *header["job"].object()) {
    job[name] = value.string() != nullptr ? *value.string() : value.Dump();
  }
  return job;
}

}  // namespace

absl::StatusOr<JournalContents> JournalContents::Parse(std::string_view bytes) {
  JournalContents contents;
  const std::string_view whole = bytes.substr(0, bytes.rfind('\n') + 1);
  const std::string opening = fmt::format(R"({{"{}":)", kVersionField);
  // The header itself is torn, or was never written.
  if (whole.empty() &&
      (bytes.starts_with(opening) || opening.starts_with(bytes))) {
    return contents;
  }
  contents.size_ = std::ssize(whole);
  contents.header_ = whole.substr(0, whole.find('\n'));
  QUIRE_ASSIGN_OR_RETURN(contents.job_, ParseHeader(contents.header_));
  for (const std::string_view record :
       SplitAt(whole.substr(contents.header_.size()), "\n")) {
    const std::string digest(record.substr(0, kDigestLength));
    const std::string_view rest = record.substr(digest.size());
    contents.failed_by_digest_[digest] = rest == kFailed;
    if (!rest.starts_with(kCopySeparator)) continue;
    const std::string_view row = rest.substr(kCopySeparator.size());
    if (DigestOf(contents.header_, row) == digest) {
      contents.copied_rows_.emplace_back(row);
    }
  }
  return contents;
}

std::optional<Row> JournalContents::Recognize(std::string_view text) const {
  const auto found = failed_by_digest_.find(DigestOf(header_, text));
  if (found == failed_by_digest_.end()) return std::nullopt;
  return Row{std::string(text), found->second};
}

absl::StatusOr<Journal> Journal::Open(const std::string& path,
                                      const std::string& out_path) {
  // The user did not choose this name, and the file gets prompts and answers:
  // it must not be something that another user put in a shared folder.
  FileDescriptor file(open(path.c_str(),
                           O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
                           0600));
  struct stat own {};
  struct stat out {};
  if (!file.valid() || fstat(file.get(), &own) != 0 ||
      stat(out_path.c_str(), &out) != 0) {
    return ErrnoError(fmt::format(
        "cannot write the journal {} (an OUT of - needs none)", path));
  }
  // Some file systems give all files one owner, who need not be this user.
  if (!S_ISREG(own.st_mode) ||
      (own.st_uid != geteuid() && own.st_uid != out.st_uid)) {
    return FailedPrecondition(
        "{} is in the way of this batch's journal: it is another user's, or "
        "not a regular file",
        path);
  }
  QUIRE_RETURN_IF_ERROR(LockForWriting(file.get(), path));
  return Journal(path, std::move(file));
}

Journal::~Journal() {
  if (file_.valid() && lseek(file_.get(), 0, SEEK_END) == 0 &&
      IsSameFile(file_.get(), path_)) {
    unlink(path_.c_str());
  }
}

absl::StatusOr<std::string> Journal::Read() const {
  if (lseek(file_.get(), 0, SEEK_SET) != 0) {
    return ErrnoError("cannot read " + path_);
  }
  return ReadToEnd(file_.get(), path_);
}

absl::Status Journal::Restart(const BatchJob& job) {
  header_ = HeaderOf(job);
  unwritten_ = header_ + "\n";
  return Clear();
}

absl::Status Journal::Continue(const JournalContents& contents) {
  header_ = contents.header_;
  return Truncate(contents.size_);
}

absl::Status Journal::Clear() { return Truncate(0); }

void Journal::RecordDigest(const Row& row) {
  unwritten_ += fmt::format("{}{}\n", DigestOf(header_, row.text),
                            row.failed ? kFailed : "");
}

void Journal::RecordCopy(const Row& row) {
  unwritten_ += fmt::format("{}{}{}\n", DigestOf(header_, row.text),
                            kCopySeparator, row.text);
}

absl::Status Journal::Write(bool durable) {
  QUIRE_RETURN_IF_ERROR(
      WriteAll(file_.get(), std::exchange(unwritten_, ""), path_));
  if (durable && fdatasync(file_.get()) != 0) {
    return ErrnoError("cannot write " + path_);
  }
  return absl::OkStatus();
}

absl::Status Journal::Compact() {
  QUIRE_ASSIGN_OR_RETURN(const std::string bytes, Read());
  std::string kept = header_ + "\n";
  std::unordered_set<std::string_view> seen;
  for (std::string_view record : SplitAt(bytes, "\n")) {
    if (record == header_) continue;
    record = record.substr(0, record.find(kCopySeparator));
    if (seen.insert(record).second) kept += fmt::format("{}\n", record);
  }
  if (kept.size() == bytes.size()) return absl::OkStatus();

  std::string draft_path = path_ + "XXXXXX";
  FileDescriptor draft(mkostemp(draft_path.data(), O_APPEND | O_CLOEXEC));
  if (!draft.valid()) return ErrnoError("cannot write " + draft_path);
  absl::Status status = WriteAll(draft.get(), kept, draft_path);
  if (status.ok() && (fdatasync(draft.get()) != 0 ||
                      std::rename(draft_path.c_str(), path_.c_str()) != 0)) {
    status = ErrnoError("cannot write " + path_);
  }
  if (!status.ok()) unlink(draft_path.c_str());
  return status;
}

absl::Status Journal::Truncate(int64_t size) {
  if (ftruncate(file_.get(), size) == 0) return absl::OkStatus();
  return ErrnoError("cannot write " + path_);
}

}  // namespace quire::cli
