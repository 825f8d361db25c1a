#include "scheduler/api/origin_policy.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/escape.h"
#include "common/status.h"
#include "scheduler/api/listen_address.h"

namespace quire::scheduler {
namespace {

constexpr size_t kMaxQuotedBytes = 200;

}  // namespace

OriginPolicy::OriginPolicy(const Options& options)
    : check_host_(options.check_host), tls_(options.tls) {
  for (const std::string& text : options.cors_origins) {
    if (auto origin = ParseOrigin(text)) origins_.push_back(*std::move(origin));
    if (text == "*") any_origin_ = true;
  }
  for (const std::string& text : options.allowed_hosts) {
    if (auto host = ParseAuthority(text)) hosts_.push_back(*std::move(host));
  }
}

bool OriginPolicy::IsListed(std::string_view origin) const {
  const std::optional<Origin> page = ParseOrigin(origin);
  if (any_origin_) return page || origin == "null";
  return page &&
         std::find(origins_.begin(), origins_.end(), *page) != origins_.end();
}

absl::Status OriginPolicy::Check(std::string_view origin,
                                 std::string_view host) const {
  if (IsListed(origin)) return absl::OkStatus();
  const std::optional<Origin> page = ParseOrigin(origin);
  std::optional<Authority> server = ParseAuthority(host);
  // A plaintext server may be behind a proxy that adds TLS.
  const bool scheme_fits =
      page && (page->scheme == "https" || (page->scheme == "http" && !tls_));
  if (scheme_fits && server && !server->port) {
    server->port = DefaultPort(page->scheme);
  }
  if (!scheme_fits || server != page->authority) {
    return PermissionDenied(
        "requests from web pages of the origin {} are refused: name it with "
        "--cors-origin",
        Quoted(origin.substr(0, kMaxQuotedBytes)));
  }
  if (!check_host_ || IsAllowedHost(page->authority)) return absl::OkStatus();
  return PermissionDenied(
      "requests from web pages to the host {} are refused: name it with "
      "--allowed-host, or set --api-key",
      Quoted(page->authority.host.substr(0, kMaxQuotedBytes)));
}

bool OriginPolicy::IsAllowedHost(const Authority& host) const {
  return IsLoopback(host.host) ||
         std::any_of(hosts_.begin(), hosts_.end(), [&](const Authority& named) {
           return named.host == host.host &&
                  (!named.port || named.port == host.port);
         });
}

}  // namespace quire::scheduler
