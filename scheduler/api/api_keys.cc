#include "scheduler/api/api_keys.h"

#include "common/crypto/digest.h"
#include "common/crypto/secret.h"
#include "common/error_details.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::scheduler {

absl::StatusOr<ApiKeys> ApiKeys::Load(const std::string& key,
                                      const std::string& key_file) {
  QUIRE_ASSIGN_OR_RETURN(const std::string secret,
                         ReadSecret({.flag = "--api-key",
                                     .value = key,
                                     .file = key_file,
                                     .variable = "QUIRE_API_KEY"}));
  ApiKeys loaded;
  if (!secret.empty()) loaded.digest_ = Sha256(secret);
  return loaded;
}

absl::StatusOr<TenantId> ApiKeys::Check(std::string_view authorization) const {
  if (!required()) return TenantId{0};
  constexpr std::string_view kScheme = "bearer ";
  if (Lowercase(authorization.substr(0, kScheme.size())) != kScheme) {
    return WithReason(
        absl::UnauthenticatedError(
            "this server needs an API key: send 'authorization: Bearer KEY'"),
        reason::kInvalidApiKey);
  }
  if (!HasDigest(Trimmed(authorization.substr(kScheme.size())), digest_)) {
    return WithReason(absl::UnauthenticatedError("the API key is wrong"),
                      reason::kInvalidApiKey);
  }
  return TenantId{0};
}

}  // namespace quire::scheduler
