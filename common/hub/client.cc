#include "common/hub/client.h"

#include <algorithm>
#include <cctype>
#include <thread>
#include <utility>

#include "common/hub/cache.h"
#include "common/hub/error_response.h"
#include "common/log.h"
#include "common/status.h"
#include "common/text.h"

namespace quire {
namespace {

// These limits match huggingface_hub's.
constexpr int kMaxRedirects = 20;
constexpr int kMaxConsecutiveFailures = 7;
constexpr std::chrono::seconds kLookupRetryTimeout(60);

// The hub puts these headers on its redirect. The storage server does not send
// them.
constexpr char kCommitHeader[] = "x-repo-commit";
constexpr char kEtagHeader[] = "x-linked-etag";
constexpr char kSizeHeader[] = "x-linked-size";

// Strips `W/"abc"` or `"abc"` to abc. Empty if that is unsafe as a file name.
std::string BareEtag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  std::string bare(etag);
  std::erase(bare, '"');
  const bool plain = std::all_of(bare.begin(), bare.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  });
  return plain ? bare : "";
}

// Whether a redirect already gives the file's commit and ETag. Following it
// then does harm: the storage server may refuse a HEAD, since the URL is signed
// for a GET, and its ETag is not the hub's.
bool DescribesFile(const HttpResponse& redirect) {
  return redirect.headers.contains(kCommitHeader) &&
         (redirect.headers.contains(kEtagHeader) ||
          (redirect.headers.contains("etag") &&
           !SameOrigin(redirect.url, redirect.redirect)));
}

std::optional<int64_t> SizeOf(const HttpResponse& response) {
  std::string size = response.Header(kSizeHeader);
  // Content-Length is the file's size only without a redirect or compression.
  const std::string encoding = Lowercase(response.Header("content-encoding"));
  if (size.empty() && response.redirect.empty() &&
      (encoding.empty() || encoding == "identity")) {
    size = response.Header("content-length");
  }
  return ParseNumber<int64_t>(size);
}

absl::StatusOr<HubFile> FileOf(const HttpResponse& response,
                               const std::string& name) {
  const std::string linked = response.Header(kEtagHeader);
  HubFile file{name, response.Header(kCommitHeader),
               BareEtag(linked.empty() ? response.Header("etag") : linked),
               SizeOf(response)};
  if (!IsDigest(file.commit) || file.etag.empty()) {
    return FailedPrecondition(
        "the answer for {} has no valid X-Repo-Commit and ETag; is HF_ENDPOINT "
        "a Hugging Face hub?",
        name);
  }
  return file;
}

}  // namespace

ProgressBar::Options DownloadProgress(const HubFile& file,
                                      int64_t resumed_bytes) {
  const int64_t total = file.size.value_or(0);
  const auto describe = [=](int64_t bytes, double seconds) {
    const double fetched = std::max<int64_t>(bytes - resumed_bytes, 0);
    return fmt::format("{}, {}/s",
                       total > 0 ? fmt::format("{}% of {}", bytes * 100 / total,
                                               FormatBytes(total))
                                 : FormatBytes(bytes),
                       FormatBytes(static_cast<int64_t>(fetched / seconds)));
  };
  return {.total = total,
          .cells = 16,
          .bar_prefix = file.name + " ",
          .line_prefix = "Downloading " + file.name + ": ",
          .describe = describe,
          .initial_delay = std::chrono::milliseconds(300)};
}

// Assembles one file from the bodies of one or more responses.
class HubClient::Transfer {
 public:
  Transfer(const HubFile& file, PartialFile* partial, bool show_progress)
      : expected_size_(file.size),
        show_progress_(show_progress),
        partial_(*partial),
        progress_(DownloadProgress(file, partial->size())) {}
  ~Transfer() { Show(progress_.Finish(partial_.size())); }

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
    Show(progress_.Update(partial_.size()));
    return absl::OkStatus();
  }

  absl::Status StartOver(std::string_view reason) {
    QUIRE_RETURN_IF_ERROR(partial_.Clear());
    return DataLoss("{}", reason);
  }

  int64_t size() const { return partial_.size(); }

 private:
  void Show(const std::string& text) const {
    if (show_progress_) WriteToLog(text);
  }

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
  bool show_progress_;
  PartialFile& partial_;
  ProgressBar progress_;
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
  return ExplainErrorResponse(response, settings_, repository_, revision);
}

bool HubClient::IsAvailable(const std::string& revision) {
  const auto response = http_.Send({.url = UrlOf(revision, kModelConfigFile),
                                    .bearer_token = settings_.token,
                                    .timeout = settings_.lookup_timeout});
  return response.ok() && (response->status < 400 || IsTransient(*response));
}

absl::Status HubClient::Download(const HubFile& file,
                                 const std::filesystem::path& target) {
  absl::Status status = Complete(file, PartialFile::Open(target, file.etag));
  // Aborted means that the lock failed and another process removed our partial
  // file. The retries leave that process's file alone, or the two could go on
  // removing each other's for ever.
  for (int tries = 1;
       absl::IsAborted(status) && tries < kMaxConsecutiveFailures; ++tries) {
    if (IsFile(target)) return absl::OkStatus();
    status = Complete(file, PartialFile::Open(target, file.etag,
                                              PartialFile::Abandoned::kKeep));
  }
  return status;
}

absl::Status HubClient::Complete(const HubFile& file,
                                 absl::StatusOr<PartialFile> partial) {
  if (!partial.ok()) return partial.status();
  Transfer transfer(file, &*partial, settings_.show_progress);
  int64_t furthest = partial->size();
  int failures = 0;
  // A corrupt download starts again once, and once more if it was resumed,
  // since the earlier run's bytes may be the bad ones.
  for (int restarts_left = partial->size() > 0 ? 2 : 1;;) {
    absl::Status status = Continue(file, transfer);
    if (status.ok()) status = partial->Commit();
    if (absl::IsDataLoss(status) && restarts_left-- > 0) {
      furthest = 0;
      continue;
    }
    if (!absl::IsUnavailable(status)) return status;
    failures = partial->size() > furthest ? 1 : failures + 1;
    furthest = std::max(furthest, partial->size());
    const std::string place = fmt::format("{} stopped at {}", file.name,
                                          FormatBytes(partial->size()));
    if (!WaitToRetry(failures, WithContext(status, place))) return status;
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
  if (response.status / 100 != 2) {
    return ExplainErrorResponse(response, settings_, repository_, file.commit);
  }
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
  requested_wait_.reset();
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    request.bearer_token =
        SameOrigin(request.url, settings_.endpoint) ? settings_.token : "";
    QUIRE_ASSIGN_OR_RETURN(HttpResponse response, http_.Send(request));
    const std::string warning = response.Header("x-hf-warning");
    if (!warning.empty() && warnings_shown_.insert(warning).second) {
      LogWarning("the hub warns: {}", warning);
    }
    if (IsTransient(response)) {
      requested_wait_ = RequestedWait(response);
      return ExplainErrorResponse(response, settings_, repository_, "");
    }
    for (const char* name : {kCommitHeader, kEtagHeader, kSizeHeader}) {
      if (response.headers.contains(name)) {
        hub_headers.emplace(name, response.Header(name));
      }
    }
    for (const auto& [name, value] : hub_headers) {
      response.headers[name] = value;
    }
    if (response.redirect.empty() ||
        (!request.on_body && DescribesFile(response))) {
      return response;
    }
    request.url = response.redirect;
  }
  return FailedPrecondition("more than {} redirects", kMaxRedirects);
}

absl::StatusOr<HttpResponse> HubClient::Head(const std::string& url) {
  std::chrono::seconds timeout = settings_.lookup_timeout;
  for (int failures = 1;; ++failures) {
    absl::StatusOr<HttpResponse> response =
        Send({.url = url, .timeout = timeout});
    if (response.ok()) return response;
    absl::Status failure =
        WithContext(response.status(), "cannot reach " + settings_.endpoint);
    if (!absl::IsUnavailable(failure) || !WaitToRetry(failures, failure)) {
      return failure;
    }
    timeout = std::max(timeout, kLookupRetryTimeout);
  }
}

bool HubClient::WaitToRetry(int failures, const absl::Status& failure) {
  if (failures >= kMaxConsecutiveFailures) return false;
  const std::chrono::duration<double> wait =
      requested_wait_
          ? *requested_wait_
          : settings_.first_retry_delay * (1 << std::min(failures - 1, 4));
  LogWarning("{}; trying again in {} s", MessageOf(failure), wait.count());
  std::this_thread::sleep_for(wait);
  return true;
}

}  // namespace quire
