#include "cli/bench/http_target.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "cli/bench/completion_stream.h"
#include "common/json/tree.h"
#include "common/status.h"

namespace quire::cli {
namespace {

constexpr long kConnectSeconds = 30;
constexpr long kKeepaliveSeconds = 5;
// HTTP/1.1 has no ping, so a server that has gone quiet is asked for /health.
// Any answer will do, and one that is only slow still gives one.
constexpr std::chrono::seconds kQuietBeforeProbe{5};
constexpr long kProbeSeconds = 20;
constexpr size_t kMaxBodyBytes = 1 << 20;  // For replies that are not streams.

std::string UrlOf(std::string_view server, std::string_view path) {
  for (const std::string_view suffix : {"/", "/completions", "/v1"}) {
    if (server.ends_with(suffix)) server.remove_suffix(suffix.size());
  }
  return fmt::format("{}{}", server, path);
}

absl::Status StartCurl() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  return started == CURLE_OK ? absl::OkStatus()
                             : Internal("libcurl cannot start");
}

// One request and its reply.
class Transfer {
 public:
  // Takes the pieces of a successful reply.
  using Sink = std::function<void(std::string_view)>;

  Transfer(std::string url, const Access& access, Sink sink = {})
      : url_(std::move(url)),
        sink_(std::move(sink)),
        headers_(nullptr, curl_slist_free_all),
        curl_(curl_easy_init(), curl_easy_cleanup) {
    QUIRE_CHECK(curl_ != nullptr);  // Fails only when out of memory.
    AddHeader("Content-Type: application/json");
    AddHeader("Expect:");  // Saves a round trip with a long prompt.
    if (!access.api_key.empty()) {
      AddHeader("Authorization: Bearer " + access.api_key);
    }
    curl_easy_setopt(handle(), CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(handle(), CURLOPT_URL, url_.c_str());
    curl_easy_setopt(handle(), CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle(), CURLOPT_HTTP_VERSION,
                     long{CURL_HTTP_VERSION_1_1});
    curl_easy_setopt(handle(), CURLOPT_PROXY, "");
    curl_easy_setopt(handle(), CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle(), CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    // TCP's own probes find a host that has vanished, even without a /health.
    curl_easy_setopt(handle(), CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle(), CURLOPT_TCP_KEEPIDLE, kKeepaliveSeconds);
    curl_easy_setopt(handle(), CURLOPT_TCP_KEEPINTVL, kKeepaliveSeconds);
    curl_easy_setopt(handle(), CURLOPT_ERRORBUFFER, detail_.data());
    curl_easy_setopt(handle(), CURLOPT_WRITEFUNCTION, OnBody);
    curl_easy_setopt(handle(), CURLOPT_WRITEDATA, this);
    if (!access.authorities.empty()) {
      curl_blob blob{const_cast<char*>(access.authorities.data()),
                     access.authorities.size(), CURL_BLOB_COPY};
      curl_easy_setopt(handle(), CURLOPT_CAINFO_BLOB, &blob);
      curl_easy_setopt(handle(), CURLOPT_CAPATH, nullptr);
    }
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  CURL* handle() const { return curl_.get(); }
  // The body of an error, or of any reply if there is no sink.
  const std::string& body() const { return body_; }

  absl::Status Outcome(CURLcode code) const {
    if (code != CURLE_OK) {
      return Unavailable(
          "{}: {}{}", url_,
          detail_[0] != '\0' ? detail_.data() : curl_easy_strerror(code),
          code == CURLE_PEER_FAILED_VERIFICATION ? " (see --tls-ca)" : "");
    }
    if (HttpStatus() == 200) return absl::OkStatus();
    return Aborted("{} answered {}: {}", url_, HttpStatus(),
                   ErrorMessageOf(body_));
  }

 private:
  static size_t OnBody(char* data, size_t /*one*/, size_t size, void* context) {
    Transfer& transfer = *static_cast<Transfer*>(context);
    if (transfer.sink_ && transfer.HttpStatus() == 200) {
      transfer.sink_({data, size});
    } else if (transfer.body_.size() < kMaxBodyBytes) {
      transfer.body_.append(data, size);
    }
    return size;
  }

  long HttpStatus() const {
    long status = 0;
    curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  void AddHeader(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  std::string url_;
  Sink sink_;
  std::string body_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_;
};

class HttpTarget : public LoadTarget {
 public:
  HttpTarget(std::string_view server, std::string model, Access access)
      : url_(UrlOf(server, "/v1/completions")),
        probe_url_(UrlOf(server, "/health")),
        model_(std::move(model)),
        access_(std::move(access)),
        multi_(curl_multi_init(), curl_multi_cleanup) {
    QUIRE_CHECK(multi_ != nullptr);  // Fails only when out of memory.
  }

  ~HttpTarget() override {
    if (probe_) curl_multi_remove_handle(multi_.get(), probe_->handle());
    for (const auto& [handle, stream] : streams_) {
      curl_multi_remove_handle(multi_.get(), handle);
    }
  }

  // A server without a /health may answer nothing while it computes, and so is
  // never probed.
  absl::Status FindHealth() {
    const CURLcode code = curl_easy_perform(NewProbe());
    const absl::Status outcome = probe_->Outcome(code);
    probe_.reset();
    has_health_ = outcome.ok();
    return code == CURLE_OPERATION_TIMEDOUT ? outcome : absl::OkStatus();
  }

  void Start(int request, const std::vector<TokenId>& prompt,
             int output_tokens) override {
    if (!lost_.ok()) return events_.push_back({request, 0, lost_});
    if (streams_.empty()) heard_at_ = Now();
    auto stream = std::make_unique<Stream>(*this, request);
    CURL* const handle = stream->transfer.handle();
    curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS,
                     BodyOf(prompt, output_tokens).c_str());
    if (const CURLMcode code = curl_multi_add_handle(multi_.get(), handle)) {
      events_.push_back(
          {request, 0, Internal("{}", curl_multi_strerror(code))});
      return;
    }
    streams_[handle] = std::move(stream);
  }

  std::optional<Event> Next(Clock::time_point deadline) override {
    if (events_.empty()) Advance(deadline);
    if (events_.empty()) return std::nullopt;
    Event event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

 private:
  struct Stream {
    Stream(HttpTarget& target, int id)
        : request(id),
          transfer(target.url_, target.access_,
                   [this, &target](std::string_view bytes) {
                     target.heard_at_ = target.Now();
                     const int tokens = reply.Add(bytes);
                     if (tokens > 0) {
                       target.events_.push_back({request, tokens});
                     }
                   }) {}

    int request;
    CompletionStream reply;
    Transfer transfer;
  };

  // The same request as over gRPC, with vLLM's names for what OpenAI lacks.
  std::string BodyOf(const std::vector<TokenId>& prompt,
                     int output_tokens) const {
    return Json(Json::Object{
                    {"model", model_},
                    {"prompt", Json::Array(prompt.begin(), prompt.end())},
                    {"max_tokens", output_tokens},
                    {"temperature", 0},
                    {"repetition_penalty", 1},
                    {"ignore_eos", true},
                    {"return_token_ids", true},
                    {"stream", true},
                    {"stream_options", Json::Object{{"include_usage", true}}}})
        .Dump();
  }

  void Advance(Clock::time_point deadline) {
    ProbeIfQuiet();
    const auto wait =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Now());
    curl_multi_poll(multi_.get(), nullptr, 0,
                    static_cast<int>(std::max<int64_t>(wait.count(), 0)),
                    nullptr);
    int ignored = 0;
    curl_multi_perform(multi_.get(), &ignored);
    while (const CURLMsg* message =
               curl_multi_info_read(multi_.get(), &ignored)) {
      if (message->msg != CURLMSG_DONE) continue;
      if (probe_ && message->easy_handle == probe_->handle()) {
        EndProbe(message->data.result);
      } else {
        End(message->easy_handle, message->data.result);
      }
    }
  }

  void ProbeIfQuiet() {
    if (!has_health_ || probe_ || streams_.empty() ||
        Now() < heard_at_ + kQuietBeforeProbe) {
      return;
    }
    probed_at_ = Now();
    if (curl_multi_add_handle(multi_.get(), NewProbe())) probe_.reset();
  }

  CURL* NewProbe() {
    probe_.emplace(probe_url_, access_);
    curl_easy_setopt(probe_->handle(), CURLOPT_TIMEOUT, kProbeSeconds);
    return probe_->handle();
  }

  void EndProbe(CURLcode code) {
    curl_multi_remove_handle(multi_.get(), probe_->handle());
    probe_.reset();
    // A refusal is an answer too: a server that drains may have closed its
    // port.
    if (code != CURLE_OPERATION_TIMEDOUT || heard_at_ > probed_at_) {
      heard_at_ = Now();
      return;
    }
    lost_ = Unavailable("the server at {} has stopped answering", url_);
    for (const auto& [handle, stream] : std::exchange(streams_, {})) {
      events_.push_back({stream->request, 0, lost_});
      curl_multi_remove_handle(multi_.get(), handle);
    }
  }

  void End(CURL* handle, CURLcode code) {
    const Stream& stream = *streams_.at(handle);
    absl::Status end = stream.transfer.Outcome(code);
    end.Update(stream.reply.Outcome());
    events_.push_back({stream.request, 0, end, stream.reply.usage()});
    curl_multi_remove_handle(multi_.get(), handle);
    streams_.erase(handle);
  }

  std::string url_;
  std::string probe_url_;
  std::string model_;
  Access access_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_;
  std::unordered_map<CURL*, std::unique_ptr<Stream>> streams_;
  std::deque<Event> events_;
  bool has_health_ = false;
  std::optional<Transfer> probe_;
  Clock::time_point heard_at_;
  Clock::time_point probed_at_;
  absl::Status lost_;  // Once it is an error, every request fails with it.
};

}  // namespace

absl::StatusOr<std::string> FirstModel(const std::string& url,
                                       const Access& access) {
  QUIRE_RETURN_IF_ERROR(StartCurl());
  const std::string models_url = UrlOf(url, "/v1/models");
  Transfer transfer(models_url, access);
  curl_easy_setopt(transfer.handle(), CURLOPT_TIMEOUT, kConnectSeconds);
  QUIRE_RETURN_IF_ERROR(transfer.Outcome(curl_easy_perform(transfer.handle())));
  const Json reply = Json::Parse(transfer.body(), "").value_or(Json());
  const Json::Array* const models = reply["data"].array();
  if (models != nullptr && !models->empty()) {
    if (const std::string* id = models->front()["id"].string()) return *id;
  }
  return NotFound("{} lists no model; name one with --model", models_url);
}

absl::StatusOr<std::unique_ptr<LoadTarget>> NewHttpTarget(
    const std::string& url, const std::string& model, const Access& access) {
  QUIRE_RETURN_IF_ERROR(StartCurl());
  auto target = std::make_unique<HttpTarget>(url, model, access);
  QUIRE_RETURN_IF_ERROR(target->FindHealth());
  return target;
}

}  // namespace quire::cli
