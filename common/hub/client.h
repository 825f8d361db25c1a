#ifndef QUIRE_COMMON_HUB_CLIENT_H_
#define QUIRE_COMMON_HUB_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "common/hub/http_client.h"
#include "common/hub/model_version.h"
#include "common/hub/partial_file.h"
#include "common/hub/settings.h"
#include "common/process/progress_bar.h"

namespace quire {

// A file as the hub describes it.
struct HubFile {
  std::string name;
  std::string commit;
  std::string etag;  // Safe as a file name. The real hub sends a digest.
  std::optional<int64_t> size;
};

// The progress bar for a download of `file`. The `resumed_bytes` that an
// earlier run fetched do not count towards the speed.
ProgressBar::Options DownloadProgress(const HubFile& file,
                                      int64_t resumed_bytes);

// Talks to the hub about one repository. The token goes to the endpoint's
// origin only. Not thread-safe.
class HubClient {
 public:
  HubClient(HubSettings settings, std::string repository);

  // Looks a file up. Returns nothing if the revision exists but lacks the file.
  absl::StatusOr<std::optional<HubFile>> Describe(const std::string& revision,
                                                  const std::string& name);

  // Tries the endpoint once. Returns false if it cannot be reached or refuses
  // us permanently. An endpoint that is merely busy counts as available.
  bool IsAvailable(const std::string& revision);

  // Creates `target` once the file is whole and verified, resuming an earlier
  // attempt and showing progress on stderr.
  absl::Status Download(const HubFile& file,
                        const std::filesystem::path& target);

 private:
  class Transfer;

  std::string UrlOf(const std::string& revision, const std::string& name) const;
  // Follows redirects. A HEAD stops at the first one that describes the file.
  // The response has the hub's own headers from every hop.
  absl::StatusOr<HttpResponse> Send(HttpRequest request);
  absl::StatusOr<HttpResponse> Head(const std::string& url);
  absl::Status Complete(const HubFile& file,
                        absl::StatusOr<PartialFile> partial);
  absl::Status Continue(const HubFile& file, Transfer& transfer);
  // Backs off and returns true, or returns false after too many consecutive
  // `failures`.
  bool WaitToRetry(int failures, const absl::Status& failure);

  HubSettings settings_;
  std::string repository_;
  HttpClient http_;
  // The wait that the last response asked for.
  std::optional<std::chrono::seconds> requested_wait_;
  std::set<std::string> warnings_shown_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_CLIENT_H_
