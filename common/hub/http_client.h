// Single HTTP exchanges over libcurl. Redirects are the caller's to follow, so
// that it decides which hosts see its credentials.

#ifndef QUIRE_COMMON_HUB_HTTP_CLIENT_H_
#define QUIRE_COMMON_HUB_HTTP_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quire {

struct HttpResponse {
  std::string url;  // The URL that was requested.
  int status = 0;
  std::map<std::string, std::string> headers;  // By lower-case name.
  std::string redirect;                        // An absolute URL, or empty.
  std::string error_body;  // The start of the body, unless the status is 2xx.

  // Empty if there is no such header.
  std::string Header(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  std::string bearer_token;
  int64_t first_byte = 0;  // If above 0, a Range header is sent.
  // Limits the whole of a HEAD, and each wait for bytes of a GET.
  std::chrono::seconds timeout{10};
  // Takes the pieces of a 2xx response's body; an error ends the exchange.
  // If this is unset, the request is a HEAD.
  std::function<absl::Status(const HttpResponse&, std::string_view)> on_body;
};

// Keeps connections open between requests. Not thread-safe.
class HttpClient {
 public:
  // Empty certificate paths stand for the system's.
  HttpClient(std::string ca_file, std::string ca_folder);

  // Returns the response whatever its HTTP status. A transient failure to get
  // one is Unavailable.
  absl::StatusOr<HttpResponse> Send(const HttpRequest& request);

 private:
  std::string ca_file_;
  std::string ca_folder_;
  // Made on first use, so that a cached model does not pay for TLS set-up.
  std::unique_ptr<void, void (*)(void*)> handle_;
};

// "SCHEME://HOST:PORT", or empty for a URL that cannot be parsed.
std::string OriginOf(const std::string& url);

// Whether two URLs have the same scheme, host and port.
bool SameOrigin(const std::string& first_url, const std::string& second_url);

// Percent-encodes one segment of a URL's path.
std::string EscapeUrlSegment(std::string_view segment);

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_HTTP_CLIENT_H_
