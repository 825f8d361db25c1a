#include "common/hub/client.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <thread>
#include <utility>

#include "common/hub/cache.h"
#include "common/hub/download_progress.h"
#include "common/hub/partial_file.h"
#include "common/log.h"
#include "common/status.h"
#include "common/text.h"

namespace quire {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxFailuresInARow = 5;

// The hub puts these on its redirect; the storage behind it knows none of them.
constexpr char kCommitHeader[] = "x-repo-commit";
constexpr char kEtagHeader[] = "x-linked-etag";
constexpr char kSizeHeader[] = "x-linked-size";

bool MayPass(int http_status) {
  return http_status == 408 || http_status == 429 || http_status >= 500;
}

// From `W/"abc"` or `"abc"`. Empty if it would not do as a file name.
std::string BareEtag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  std::string bare(etag);
  std::erase(bare, '"');
  const bool plain = std::all_of(bare.begin(), bare.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  });
  return plain ? bare : "";
}

absl::StatusOr<HubFile> FileOf(const HttpResponse& response,
                               const std::string& name) {
  const auto either = [&response](const char* preferred, const char* other) {
    return response.Header(response.headers.contains(preferred) ? preferred
                                                                : other);
  };
  HubFile file{name, response.Header(kCommitHeader),
               BareEtag(either(kEtagHeader, "etag")),
               ParseNumber<int64_t>(either(kSizeHeader, "content-length"))};
  if (!IsCommit(file.commit) || file.etag.empty()) {
    return FailedPrecondition(
        "the answer for {} has no valid X-Repo-Commit and ETag; is HF_ENDPOINT "
        "a Hugging Face hub?",
        name);
  }
  return file;
}

void Show(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

// Puts the bodies of one file's responses together.
class HubClient::Transfer {
 public:
  Transfer(const HubFile& file, PartialFile* partial)
      : expected_size_(file.size),
        partial_(*partial),
        progress_({file.name, file.size, partial->size(), StderrColumns()},
                  Clock::now()) {}
  ~Transfer() { Show(progress_.Finish(partial_.size(), Clock::now())); }

  // Starts a request, and returns the first byte for it to ask for.
  int64_t Begin() {
    answered_ = false;
    return partial_.size();
  }

  absl::Status Take(const HttpResponse& response, std::string_view bytes) {
    if (!std::exchange(answered_, true)) QUIRE_RETURN_IF_ERROR(Align(response));
    if (expected_size_ &&
        partial_.size() + std::ssize(bytes) > *expected_size_) {
      return StartOver("the hub sent more bytes than it announced");
    }
    QUIRE_RETURN_IF_ERROR(partial_.Append(bytes));
    Show(progress_.Update(partial_.size(), Clock::now()));
    return absl::OkStatus();
  }

  absl::Status StartOver(std::string_view reason) {
    QUIRE_RETURN_IF_ERROR(partial_.Clear());
    return DataLoss("{}", reason);
  }

  int64_t size() const { return partial_.size(); }

 private:
  using Clock = DownloadProgress::Clock;

  // A server may ignore the range and send everything.
  absl::Status Align(const HttpResponse& response) {
    if (response.status != 206) return partial_.Clear();
    const std::string range = fmt::format("bytes {}-", partial_.size());
    if (response.Header("content-range").starts_with(range)) {
      return absl::OkStatus();
    }
    return StartOver("the hub sent another range than the one asked for");
  }

  std::optional<int64_t> expected_size_;
  PartialFile& partial_;
  DownloadProgress progress_;
  bool answered_ = false;
};

HubClient::HubClient(HubSettings settings, std::string repository)
    : settings_(std::move(settings)),
      repository_(std::move(repository)),
      http_(settings_.ca_file, settings_.ca_folder) {}

absl::StatusOr<std::optional<HubFile>> HubClient::Describe(
    const std::string& revision, const std::string& name) {
  QUIRE_ASSIGN_OR_RETURN(const HttpResponse response,
                         Head(UrlOf(revision, name)));
  if (response.status < 400) return FileOf(response, name);
  const std::string code = response.Header("x-error-code");
  if (code == "EntryNotFound") return std::nullopt;
  // A mirror's bare 404 may be about the file or about the whole repository.
  if (response.status == 404 && code.empty() && name != kModelConfigFile) {
    QUIRE_RETURN_IF_ERROR(Describe(revision, kModelConfigFile).status());
    return std::nullopt;
  }
  return Refusal(response, revision);
}

absl::Status HubClient::Download(const HubFile& file,
                                 const std::filesystem::path& target) {
  QUIRE_ASSIGN_OR_RETURN(PartialFile partial, PartialFile::Open(target));
  Transfer transfer(file, &partial);
  int64_t furthest = partial.size();
  int failures = 0;
  bool started_over = false;
  while (true) {
    absl::Status status = Continue(file, transfer);
    if (status.ok())
      status = partial.Commit(IsHex(file.etag, 64) ? file.etag : "");
    // The bad bytes may be an earlier run's, so they get one more try.
    if (absl::IsDataLoss(status) && !std::exchange(started_over, true)) {
      furthest = 0;
      continue;
    }
    if (!absl::IsUnavailable(status)) return status;
    failures = partial.size() > furthest ? 1 : failures + 1;
    furthest = std::max(furthest, partial.size());
    if (!WaitToRetry(failures)) return status;
    LogWarning("resuming {} at {}: {}", file.name, FormatBytes(partial.size()),
               MessageOf(status));
  }
}

absl::Status HubClient::Continue(const HubFile& file, Transfer& transfer) {
  if (transfer.size() == file.size) return absl::OkStatus();
  QUIRE_ASSIGN_OR_RETURN(const HttpResponse response,
                         Send({.url = UrlOf(file.commit, file.name),
                               .first_byte = transfer.Begin(),
                               .timeout = settings_.stall_timeout,
                               .on_body = [&transfer](const HttpResponse& head,
                                                      std::string_view bytes) {
                                 return transfer.Take(head, bytes);
                               }}));
  if (response.status == 416) {
    return transfer.StartOver("the hub refused to resume");
  }
  if (response.status / 100 != 2) return Refusal(response, file.commit);
  if (file.size && transfer.size() != *file.size) {
    return Unavailable("got {} of {} bytes", transfer.size(), *file.size);
  }
  return absl::OkStatus();
}

std::string HubClient::UrlOf(const std::string& revision,
                             const std::string& name) const {
  std::string url = fmt::format("{}/{}/resolve/{}", settings_.endpoint,
                                repository_, EscapeUrlSegment(revision));
  for (const std::string_view part : SplitAt(name, "/")) {
    url += "/" + EscapeUrlSegment(part);
  }
  return url;
}

absl::StatusOr<HttpResponse> HubClient::Send(HttpRequest request) {
  std::map<std::string, std::string> hub_headers;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    request.bearer_token =
        SameOrigin(request.url, settings_.endpoint) ? settings_.token : "";
    QUIRE_ASSIGN_OR_RETURN(HttpResponse response, http_.Send(request));
    if (MayPass(response.status)) {
      return Unavailable("the hub answered HTTP {}", response.status);
    }
    for (const char* name : {kCommitHeader, kEtagHeader, kSizeHeader}) {
      if (response.headers.contains(name)) {
        hub_headers.emplace(name, response.Header(name));
      }
    }
    const bool described = !request.on_body && hub_headers.size() == 3;
    if (response.redirect.empty() || described) {
      for (const auto& [name, value] : hub_headers)
        response.headers[name] = value;
      return response;
    }
    request.url = response.redirect;
  }
  return FailedPrecondition("more than {} redirects", kMaxRedirects);
}

absl::StatusOr<HttpResponse> HubClient::Head(const std::string& url) {
  for (int failures = 1;; ++failures) {
    absl::StatusOr<HttpResponse> response =
        Send({.url = url, .timeout = settings_.lookup_timeout});
    if (response.ok()) return response;
    if (!absl::IsUnavailable(response.status()) || !WaitToRetry(failures)) {
      return WithContext(response.status(),
                         "cannot reach " + settings_.endpoint);
    }
  }
}

absl::Status HubClient::Refusal(const HttpResponse& response,
                                const std::string& revision) const {
  const std::string code = response.Header("x-error-code");
  const char* advice = settings_.token.empty()
                           ? "set HF_TOKEN"
                           : "check that your token (HF_TOKEN) may read it";
  if (code == "GatedRepo") {
    return PermissionDenied(
        "the model is gated: ask for access at {}/{}, and {}",
        settings_.endpoint, repository_, advice);
  }
  if (code == "RevisionNotFound") {
    return NotFound("the repository has no revision \"{}\"", revision);
  }
  // The hub answers alike for what is missing and for what is private.
  if (response.status == 401 || response.status == 403 ||
      response.status == 404) {
    return NotFound(
        "not found at {} (HTTP {}): check the spelling, or, if the model is "
        "private or gated, {}",
        settings_.endpoint, response.status, advice);
  }
  return FailedPrecondition("{} answered HTTP {}", settings_.endpoint,
                            response.status);
}

bool HubClient::WaitToRetry(int failures) const {
  if (failures >= kMaxFailuresInARow) return false;
  std::this_thread::sleep_for(settings_.first_retry_delay *
                              (1 << (failures - 1)));
  return true;
}

}  // namespace quire
