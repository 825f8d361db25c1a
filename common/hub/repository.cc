#include "common/hub/repository.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "common/hub/adapter.h"
#include "common/log.h"
#include "common/status.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

// Files that few models need.
constexpr std::array<std::string_view, 3> kRareFiles = {
    kAdapterConfigFile, "added_tokens.json", "special_tokens_map.json"};

// A wait for a smaller download is too short to be worth a log line.
constexpr int64_t kMinBytesToLogWait = 16 << 20;

}  // namespace

HubRepository::HubRepository(const HubSettings& settings, const std::string& id)
    : settings_(settings), cache_(settings.cache, id), client_(settings, id) {}

absl::StatusOr<HubRepository> HubRepository::Open(const HubSettings& settings,
                                                  const std::string& id,
                                                  const std::string& revision) {
  HubRepository repository(settings, id);
  QUIRE_ASSIGN_OR_RETURN(repository.commit_, repository.Resolve(revision));
  return repository;
}

absl::StatusOr<std::string> HubRepository::Resolve(
    const std::string& revision) {
  if (auto commit = cache_.CommitOf(revision)) return *std::move(commit);
  if (settings_.offline) return NotCached("revision " + revision);
  QUIRE_ASSIGN_OR_RETURN(const std::optional<HubFile> config,
                         client_.Describe(revision, kModelConfigFile));
  if (!config) {
    const auto adapter = client_.Describe(revision, kAdapterConfigFile);
    if (adapter.ok() && *adapter) return AdapterError();
    return NotFound("the repository has no {}", kModelConfigFile);
  }
  cache_.Pin(revision, config->commit);
  return config->commit;
}

absl::StatusOr<std::optional<fs::path>> HubRepository::Fetch(
    const std::string& name) {
  if (auto path = cache_.Find(commit_, name)) return path;
  if (cache_.ExistsOnHub(commit_, name) == false) return std::nullopt;
  if (settings_.offline) return NotCached(name);
  QUIRE_ASSIGN_OR_RETURN(const std::optional<HubFile> file,
                         client_.Describe(commit_, name));
  return Store(name, file);
}

absl::StatusOr<std::optional<fs::path>> HubRepository::FetchOptional(
    const std::string& name) {
  if (auto path = cache_.Find(commit_, name)) return path;
  if (name == kWeightsFile || name == kWeightsIndex) {
    const char* other = name == kWeightsFile ? kWeightsIndex : kWeightsFile;
    if (cache_.Find(commit_, other)) return std::nullopt;
    // Offline, Fetch reports that the weights are not cached, which is more
    // useful than treating them as absent.
    return Fetch(name);
  }
  if (CanSkip(name)) {
    LogWarning("the hub is out of reach, or refuses us: going on without {}",
               name);
    return std::nullopt;
  }
  auto found = Fetch(name);
  if (found.ok() || cache_.ExistsOnHub(commit_, name) == true) return found;
  if (settings_.offline) {
    LogWarning("{}: going on without it", MessageOf(found.status()));
    return std::nullopt;
  }
  // Assuming that the file does not exist could change the model's answers.
  return WithContext(
      found.status(),
      fmt::format("{} is not in the cache (HF_HUB_OFFLINE=1 does without it)",
                  name));
}

// Whether to skip a rarely needed file because the hub is unavailable. A cache
// that holds the weights must keep working with no network or no token, even if
// the program that filled it never looked these files up. transformers does the
// same.
bool HubRepository::CanSkip(const std::string& name) {
  if (settings_.offline || cache_.ExistsOnHub(commit_, name).has_value() ||
      std::ranges::find(kRareFiles, name) == kRareFiles.end() ||
      !(cache_.Find(commit_, kWeightsFile) ||
        cache_.Find(commit_, kWeightsIndex))) {
    return false;
  }
  if (!hub_available_) hub_available_ = client_.IsAvailable(commit_);
  return !*hub_available_;
}

absl::StatusOr<std::optional<fs::path>> HubRepository::Store(
    const std::string& name, const std::optional<HubFile>& file) {
  if (!file) {
    cache_.MarkAbsent(commit_, name);
    return std::nullopt;
  }
  if (file->commit != commit_) {
    return FailedPrecondition("asked for {} of commit {}, the hub offered {}",
                              name, commit_, file->commit);
  }
  const auto explain_wait = [&file] {
    if (file->size < kMinBytesToLogWait) return;
    LogInfo("waiting for another process to download {}", file->name);
  };
  const FileDescriptor lock = cache_.Lock(file->etag, explain_wait);
  const fs::path blob = cache_.BlobPath(file->etag);
  if (!IsFile(blob) && !cache_.Find(commit_, name)) {
    QUIRE_RETURN_IF_ERROR(
        WithContext(client_.Download(*file, blob), "cannot download " + name));
  }
  return cache_.Link(commit_, name, file->etag);
}

absl::Status HubRepository::NotCached(const std::string& what) const {
  return NotFound("{} is not in the cache at {}, and HF_HUB_OFFLINE is set",
                  what, settings_.cache.string());
}

}  // namespace quire
