#include "common/hub/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/status.h"
#include "common/text.h"
#include "common/version.h"

namespace quire {
namespace {

constexpr size_t kMaxErrorBytes = 4096;

struct Exchange {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse response;
  absl::Status body_status;
};

// Copies the status and the headers from libcurl, unless that has been done.
void ReadHeaders(CURL* curl, HttpResponse& response) {
  if (response.status != 0) return;
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  response.status = static_cast<int>(status);
  curl_header* header = nullptr;
  while ((header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header))) {
    response.headers[Lowercase(header->name)] = Trimmed(header->value);
  }
}

size_t OnBody(char* data, size_t /*one*/, size_t size, void* context) {
  Exchange& exchange = *static_cast<Exchange*>(context);
  ReadHeaders(exchange.curl, exchange.response);
  if (exchange.response.status / 100 != 2) {
    std::string& body = exchange.response.error_body;
    body.append(data, std::min(size, kMaxErrorBytes - body.size()));
    return size;
  }
  exchange.body_status =
      exchange.request.on_body(exchange.response, {data, size});
  return exchange.body_status.ok() ? size : 0;
}

void Configure(CURL* curl, Exchange* exchange) {
  const HttpRequest& request = exchange->request;
  const long timeout = request.timeout.count();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT,
                   fmt::format("quire/{}", Version()).c_str());
  // A proxy that compressed the file would hide its size.
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  // Without this, a timeout would still wait for a DNS lookup that hangs.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  if (!request.bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER,
                     request.bearer_token.c_str());
  }
  if (!request.on_body) {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, timeout);
    return;
  }
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, timeout);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, timeout);
  if (request.first_byte > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE,
                     fmt::format("{}-", request.first_byte).c_str());
  }
}

absl::Status TransferError(CURLcode code, const char* detail) {
  const char* cause = *detail != '\0' ? detail : curl_easy_strerror(code);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return FailedPrecondition(
          "{} (SSL_CERT_FILE or CURL_CA_BUNDLE names the authorities to trust)",
          cause);
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
      return InvalidArgument("{}", cause);
    default:
      return Unavailable("{}", cause);
  }
}

}  // namespace

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(std::string ca_file, std::string ca_folder)
    : ca_file_(std::move(ca_file)),
      ca_folder_(std::move(ca_folder)),
      handle_(nullptr, curl_easy_cleanup) {}

absl::StatusOr<HttpResponse> HttpClient::Send(const HttpRequest& request) {
  if (!handle_) handle_.reset(curl_easy_init());
  if (!handle_) return Internal("libcurl cannot start");
  CURL* const curl = handle_.get();

  Exchange exchange{curl, request};
  Configure(curl, &exchange);
  if (!ca_file_.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file_.c_str());
  }
  if (!ca_folder_.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, ca_folder_.c_str());
  }
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());

  const CURLcode code = curl_easy_perform(curl);
  ReadHeaders(curl, exchange.response);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) exchange.response.redirect = redirect;
  curl_easy_reset(curl);  // The options point at local variables.

  QUIRE_RETURN_IF_ERROR(exchange.body_status);
  if (code != CURLE_OK) return TransferError(code, detail.data());
  exchange.response.url = request.url;
  return std::move(exchange.response);
}

std::string OriginOf(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(),
                                                        curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(),
                   CURLU_GUESS_SCHEME) != CURLUE_OK) {
    return "";
  }
  std::string origin;
  for (const auto& [part, after] :
       {std::pair(CURLUPART_SCHEME, "://"), std::pair(CURLUPART_HOST, ":"),
        std::pair(CURLUPART_PORT, "")}) {
    char* text = nullptr;
    if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) !=
        CURLUE_OK) {
      return "";
    }
    origin += Lowercase(text) + after;
    curl_free(text);
  }
  return origin;
}

bool SameOrigin(const std::string& first_url, const std::string& second_url) {
  const std::string origin = OriginOf(first_url);
  return !origin.empty() && origin == OriginOf(second_url);
}

std::string EscapeUrlSegment(std::string_view segment) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, std::string(segment).c_str(), 0), curl_free);
  QUIRE_CHECK(escaped != nullptr);  // Fails only when out of memory.
  return escaped.get();
}

}  // namespace quire
