#include "scheduler/api/api_keys.h"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/crypto/digest.h"
#include "common/crypto/secret.h"
#include "common/error_details.h"
#include "common/log.h"
#include "common/status.h"
#include "common/text.h"
#include "scheduler/api/public_ids.h"
#include "scheduler/engine/metrics/tenant_metrics.h"

namespace quire::scheduler {
namespace {

// Anyone who reads /metrics can test guesses against a tenant, so it is a slow
// hash. Changing either constant would change every tenant's label.
TenantId TenantOf(std::string_view key) {
  constexpr std::string_view kSalt = "quire tenant";
  constexpr int kIterations = 2048;
  return std::max<TenantId>(Pbkdf2(key, kSalt, kIterations), 1);
}

}  // namespace

struct ApiKeys::Table {
  // A lookup's time depends on the digests. With a secret salt, nobody can tell
  // which keys would have those digests.
  std::string DigestOf(std::string_view key) const {
    Digest digest(Digest::Algorithm::kSha256);
    digest.Add(salt);
    digest.Add(key);
    return digest.Finish();
  }

  const std::string salt = RandomId() + RandomId();
  std::unordered_map<std::string, TenantId> tenants;  // By digest.
};

absl::StatusOr<ApiKeys> ApiKeys::Load(const std::string& key,
                                      const std::string& key_file) {
  QUIRE_ASSIGN_OR_RETURN(const std::vector<ListedSecret> keys,
                         ReadSecrets({.flag = "--api-key",
                                      .value = key,
                                      .file = key_file,
                                      .variable = "QUIRE_API_KEY"}));
  ApiKeys loaded;
  if (keys.empty()) return loaded;
  auto table = std::make_shared<Table>();
  for (const ListedSecret& listed : keys) {
    const TenantId tenant = TenantOf(listed.secret);
    table->tenants.emplace(table->DigestOf(listed.secret), tenant);
    LogLine(LogLevel::kInfo, "API key",
            {{"line", listed.line}, {"tenant", TenantLabel(tenant)}});
  }
  loaded.table_ = std::move(table);
  return loaded;
}

absl::StatusOr<TenantId> ApiKeys::Check(std::string_view authorization,
                                        std::string_view api_key) const {
  if (!required()) return TenantId{0};
  constexpr std::string_view kScheme = "bearer ";
  const bool has_bearer =
      Lowercase(authorization.substr(0, kScheme.size())) == kScheme;
  if (!has_bearer && api_key.empty()) {
    return WithReason(
        absl::UnauthenticatedError(
            "this server needs an API key: send 'authorization: Bearer KEY'"),
        reason::kInvalidApiKey);
  }
  // A client may fill one header with its credential for another service.
  for (const std::string_view key :
       {has_bearer ? authorization.substr(kScheme.size()) : "", api_key}) {
    if (key.empty()) continue;
    const auto found = table_->tenants.find(table_->DigestOf(Trimmed(key)));
    if (found != table_->tenants.end()) return found->second;
  }
  return WithReason(absl::UnauthenticatedError("the API key is wrong"),
                    reason::kInvalidApiKey);
}

}  // namespace quire::scheduler
