#include "common/hub/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/hub/cache.h"
#include "common/status.h"
#include "common/text.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

// huggingface_hub's own partial files lack this infix, and are left alone.
constexpr std::string_view kInfix = ".quire-";
constexpr char kSuffix[] = ".incomplete";

Digest DigestFor(std::string_view etag) {
  return Digest(etag.size() == 40 ? Digest::Algorithm::kSha1
                                  : Digest::Algorithm::kSha256);
}

absl::Status ReadPieces(
    const FileDescriptor& file,
    absl::FunctionRef<absl::Status(std::string_view)> take) {
  std::string piece(1 << 20, '\0');
  ssize_t count = 0;
  // A read that fails ends the contents early, which the digest exposes.
  for (off_t offset = 0;
       (count = pread(file.get(), piece.data(), piece.size(), offset)) > 0;
       offset += count) {
    QUIRE_RETURN_IF_ERROR(take({piece.data(), static_cast<size_t>(count)}));
  }
  return absl::OkStatus();
}

// Whether no other process on this host can be writing the partial file.
bool IsAbandoned(const fs::path& partial) {
  const std::string name = partial.filename();
  const size_t infix = name.rfind(kInfix);
  if (infix == std::string::npos) return true;
  const std::string rest = name.substr(infix + kInfix.size());
  const auto pid = ParseNumber<pid_t>(rest.substr(0, rest.find('-')));
  if (!pid || *pid == getpid()) return true;
  // A killed process keeps its id until it is reaped, but loses its exe link.
  const std::string program = fmt::format("/proc/{}/exe", *pid);
  return access(program.c_str(), F_OK) != 0 && errno == ENOENT;
}

}  // namespace

PartialFile::PartialFile(const fs::path& target, const std::string& etag)
    : target_(target),
      etag_(etag),
      path_(fmt::format("{}{}{}-{:08x}{}", target.string(), kInfix, getpid(),
                        std::random_device()(), kSuffix)),
      digest_(DigestFor(etag)) {}

PartialFile::~PartialFile() {
  if (file_.valid() && size_ == 0) unlink(path_.c_str());
}

absl::StatusOr<PartialFile> PartialFile::Open(const fs::path& target,
                                              const std::string& etag,
                                              Abandoned abandoned) {
  PartialFile partial(target, etag);
  QUIRE_RETURN_IF_ERROR(MakeFolders(target.parent_path()));
  const std::vector<fs::path> others = partial.OtherPartialFiles();
  partial.file_ = FileDescriptor(
      open(partial.path_.c_str(),
           O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666));
  if (!partial.file_.valid()) {
    return ErrnoError("cannot write " + partial.path_.string());
  }
  if (!others.empty() && IsDigest(etag)) {
    const FileDescriptor longest(open(others[0].c_str(), O_RDONLY | O_CLOEXEC));
    const absl::Status copied = ReadPieces(
        longest, [&](std::string_view bytes) { return partial.Append(bytes); });
    // Start from nothing if the copy failed: the disk may have room for the
    // whole file, but not for two partial copies.
    if (!copied.ok()) QUIRE_RETURN_IF_ERROR(partial.Clear());
  }
  for (const fs::path& other : others) {
    if (abandoned == Abandoned::kRemove && IsAbandoned(other)) {
      unlink(other.c_str());
    }
  }
  return partial;
}

std::vector<fs::path> PartialFile::OtherPartialFiles() const {
  const std::string name = target_.filename();
  const std::string prefix = name + std::string(kInfix);
  std::vector<std::pair<uintmax_t, fs::path>> found;
  std::error_code error;
  for (fs::directory_iterator entry(target_.parent_path(), error);
       entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string entry_name = entry->path().filename();
    // Older releases of huggingface_hub write NAME.incomplete.
    const bool is_partial =
        entry_name == name + kSuffix ||
        (entry_name.starts_with(prefix) && entry_name.ends_with(kSuffix));
    if (!is_partial || entry->path() == path_) continue;
    const uintmax_t size = entry->file_size(error);
    if (!error) found.emplace_back(size, entry->path());
  }
  std::sort(found.rbegin(), found.rend());
  std::vector<fs::path> paths;
  paths.reserve(found.size());
  for (auto& [size, path] : found) paths.push_back(std::move(path));
  return paths;
}

absl::Status PartialFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file_.get(), bytes.data(), bytes.size());
    if (count < 0) return WriteError();
    digest_.Add(bytes.substr(0, count));
    size_ += count;
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status PartialFile::Clear() {
  if (ftruncate(file_.get(), 0) != 0) return WriteError();
  size_ = 0;
  digest_ = DigestFor(etag_);
  return absl::OkStatus();
}

absl::Status PartialFile::Commit() {
  QUIRE_RETURN_IF_ERROR(CheckEtag());
  // Without the sync, a power cut could leave the name on missing bytes.
  if (fdatasync(file_.get()) != 0) return WriteError();
  // Unlike a rename, a link never replaces a file that someone is loading.
  if (link(path_.c_str(), target_.c_str()) != 0 && errno != EEXIST &&
      std::rename(path_.c_str(), target_.c_str()) != 0) {
    return WriteError();
  }
  file_ = FileDescriptor();
  unlink(path_.c_str());
  for (const fs::path& other : OtherPartialFiles()) unlink(other.c_str());
  return absl::OkStatus();
}

// The ETag of a file in LFS is the digest of its bytes. That of any other is
// git's blob id, which hashes the size first. A mirror's ETag of another kind
// says nothing of the bytes.
absl::Status PartialFile::CheckEtag() {
  if (!IsDigest(etag_) || digest_.Finish() == etag_) return absl::OkStatus();
  Digest blob_id = DigestFor(etag_);
  blob_id.Add(fmt::format("blob {}{}", size_, '\0'));
  QUIRE_RETURN_IF_ERROR(ReadPieces(file_, [&](std::string_view bytes) {
    blob_id.Add(bytes);
    return absl::OkStatus();
  }));
  if (blob_id.Finish() == etag_) return absl::OkStatus();
  QUIRE_RETURN_IF_ERROR(Clear());
  return DataLoss(
      "it arrived altered: its {} is not the hub's ETag, {}; is a proxy in the "
      "way?",
      etag_.size() == 40 ? "git SHA-1" : "SHA-256", etag_);
}

absl::Status PartialFile::WriteError() const {
  if (errno == ENOENT || errno == ESTALE) {
    return Aborted("another process has removed {}", path_.string());
  }
  return ErrnoError("cannot write " + path_.string());
}

}  // namespace quire
