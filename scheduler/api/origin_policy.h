#ifndef QUIRE_SCHEDULER_API_ORIGIN_POLICY_H_
#define QUIRE_SCHEDULER_API_ORIGIN_POLICY_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/origin.h"

namespace quire::scheduler {

// Decides which web pages may use the server. A browser lets any page post to
// any address, and names the page in the Origin header. Other clients send
// none, and are not checked. Immutable, and so thread-safe.
class OriginPolicy {
 public:
  struct Options {
    // The values of --cors-origin (origins or "*") and of --allowed-host.
    std::vector<std::string> cors_origins;
    std::vector<std::string> allowed_hosts;
    // Set this when only its loopback address protects the server. It stops DNS
    // rebinding, in which a page's own name resolves to loopback, so that its
    // Origin matches Host.
    bool check_host = false;
    bool tls = false;
  };

  OriginPolicy() = default;
  explicit OriginPolicy(const Options& options);

  // Whether `origin` is a --cors-origin, whose pages may read the answers.
  bool IsListed(std::string_view origin) const;

  // Returns PERMISSION_DENIED unless `origin` is listed, or is the server's
  // own. `host` is the Host header, or empty on a port that serves no pages.
  absl::Status Check(std::string_view origin, std::string_view host) const;

 private:
  bool IsAllowedHost(const Authority& host) const;

  std::vector<Origin> origins_;
  std::vector<Authority> hosts_;
  bool any_origin_ = false;
  bool check_host_ = false;
  bool tls_ = false;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_ORIGIN_POLICY_H_
