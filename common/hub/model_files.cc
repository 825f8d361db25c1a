#include "common/hub/model_files.h"

#include <algorithm>
#include <cctype>
#include <string_view>
#include <system_error>
#include <utility>

#include "common/files.h"
#include "common/hub/adapter.h"
#include "common/hub/repository.h"
#include "common/status.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

using Found = absl::StatusOr<std::optional<fs::path>>;

// Whether the path stays inside the model's folder. Names come from index
// files, which are untrusted.
bool StaysInside(const std::string& name) {
  const fs::path path(name);
  return path.is_relative() && path.has_filename() &&
         name.find('\0') == std::string::npos &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

absl::Status CheckName(const std::string& name) {
  if (StaysInside(name)) return absl::OkStatus();
  return InvalidArgument("the file name \"{}\" leads out of the model", name);
}

// Whether `text` has the form NAME or OWNER/NAME.
bool IsRepositoryId(std::string_view text) {
  const auto is_part = [](std::string_view part) {
    return !part.empty() && part.front() != '.' &&
           std::all_of(part.begin(), part.end(), [](unsigned char c) {
             return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
           });
  };
  const size_t slash = text.find('/');
  return is_part(text.substr(0, slash)) && is_part(text.substr(slash + 1));
}

Found RefuseLfsPointer(Found found) {
  if (!found.ok() || !found->has_value()) return found;
  constexpr uintmax_t kMaxPointerBytes = 1024;
  const fs::path& path = **found;
  std::error_code error;
  if (fs::file_size(path, error) > kMaxPointerBytes) return found;
  QUIRE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  if (!bytes.starts_with("version https://git-lfs")) return found;
  return FailedPrecondition(
      "{} is a Git LFS pointer, not the file itself: run `git lfs pull`",
      path.string());
}

absl::StatusOr<fs::path> MustExist(const Found& found, const std::string& model,
                                   const std::string& name) {
  if (!found.ok()) return found.status();
  if (!found->has_value()) return NotFound("{} has no {}", model, name);
  return **found;
}

class FolderFiles : public ModelFiles {
 public:
  explicit FolderFiles(std::string folder) : folder_(std::move(folder)) {}

  Found Find(const std::string& name) override {
    QUIRE_RETURN_IF_ERROR(WithContext(CheckName(name), folder_));
    const fs::path path = fs::path(folder_) / name;
    if (IsFile(path)) return RefuseLfsPointer(path);
    std::error_code error;
    if (fs::symlink_status(path, error).type() == fs::file_type::not_found) {
      return std::nullopt;
    }
    return FailedPrecondition(
        "cannot read {}: {}", path.string(),
        error ? error.message() : "it is a broken link, or not a file");
  }

  const std::string& name() const override { return folder_; }

 private:
  std::string folder_;
};

class HubFiles : public ModelFiles {
 public:
  HubFiles(std::string id, HubRepository repository)
      : id_(std::move(id)), repository_(std::move(repository)) {}

  Found Find(const std::string& name) override {
    return Get(&HubRepository::FetchOptional, name);
  }

  absl::StatusOr<fs::path> Require(const std::string& name) override {
    return MustExist(Get(&HubRepository::Fetch, name), id_, name);
  }

  const std::string& name() const override { return id_; }
  std::string commit() const override { return repository_.commit(); }

 private:
  Found Get(Found (HubRepository::*fetch)(const std::string&),
            const std::string& name) {
    QUIRE_RETURN_IF_ERROR(WithContext(CheckName(name), id_));
    Found found = RefuseLfsPointer((repository_.*fetch)(name));
    QUIRE_RETURN_IF_ERROR(WithContext(found.status(), id_));
    return found;
  }

  std::string id_;
  HubRepository repository_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ModelFiles>> ModelFiles::Open(
    const std::string& model, const std::string& revision) {
  std::error_code error;
  if (fs::is_directory(model, error)) {
    auto folder = std::make_unique<FolderFiles>(model);
    QUIRE_RETURN_IF_ERROR(RefuseAdapter(*folder));
    return folder;
  }
  if (IsFile(model)) {
    return InvalidArgument("{} is a file: give the model's folder", model);
  }
  if (!IsRepositoryId(model)) {
    return NotFound(
        "there is no folder \"{}\", and it is not a Hugging Face id "
        "(OWNER/NAME)",
        model);
  }
  if (!StaysInside(revision)) {
    return InvalidArgument("\"{}\" is not a valid revision", revision);
  }
  auto repository =
      HubRepository::Open(HubSettings::FromEnvironment(), model, revision);
  QUIRE_RETURN_IF_ERROR(WithContext(
      repository.status(),
      fmt::format("there is no folder \"{}\", and as a Hugging Face id",
                  model)));
  return std::make_unique<HubFiles>(model, *std::move(repository));
}

absl::StatusOr<fs::path> ModelFiles::Require(const std::string& name) {
  return MustExist(Find(name), this->name(), name);
}

}  // namespace quire
