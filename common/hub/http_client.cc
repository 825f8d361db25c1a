#include "common/hub/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "common/status.h"
#include "common/text.h"
#include "common/version.h"

namespace quire {
namespace {

constexpr size_t kMaxErrorBytes = 4096;

struct Exchange {
  const HttpRequest& request;
  HttpResponse response;
  absl::Status body_status;
};

size_t OnHeader(char* data, size_t /*one*/, size_t size, void* context) {
  HttpResponse& response = static_cast<Exchange*>(context)->response;
  const std::string_view line(data, size);
  const size_t colon = line.find(':');
  if (line.starts_with("HTTP/")) {
    // A proxy's answer, or an interim one, may have come before this.
    response = {};
    const std::vector<std::string_view> words = SplitAt(line, " \r\n");
    if (words.size() > 1)
      response.status = ParseNumber<int>(words[1]).value_or(0);
  } else if (colon != std::string_view::npos) {
    response.headers[Lowercase(line.substr(0, colon))] =
        Trimmed(line.substr(colon + 1));
  }
  return size;
}

size_t OnBody(char* data, size_t /*one*/, size_t size, void* context) {
  Exchange& exchange = *static_cast<Exchange*>(context);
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
  // Or else a timeout would still wait for a name lookup that hangs.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, OnHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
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
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (!handle_ && started == CURLE_OK) handle_.reset(curl_easy_init());
  if (!handle_) return Internal("libcurl cannot start");
  CURL* const curl = handle_.get();

  Exchange exchange{request};
  Configure(curl, &exchange);
  if (!ca_file_.empty())
    curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file_.c_str());
  if (!ca_folder_.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, ca_folder_.c_str());
  }
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());

  const CURLcode code = curl_easy_perform(curl);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) exchange.response.redirect = redirect;
  curl_easy_reset(curl);  // It points at this call's variables.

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
  std::string escaped;
  for (const char letter : segment) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::isalnum(byte) != 0 ||
        std::string_view("-._~").find(letter) != std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("%{:02X}", byte);
    }
  }
  return escaped;
}

}  // namespace quire
