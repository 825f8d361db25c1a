// As stand_ins.cc, for the gRPC sources. No target uses what these return.

#include "common/crypto/content_hash.h"
#include "common/version.h"
#include "scheduler/api/token_decoding.h"
#include "scheduler/engine/metrics/tenant_metrics.h"

namespace quire {

const char* Version() { return ""; }

std::string ContentHash(std::string_view /*bytes*/) { return ""; }

namespace scheduler {

std::string TenantLabel(TenantId /*tenant*/) { return ""; }

TokenSpelling SpellToken(const TokenTexts& /*texts*/, TokenId /*token*/) {
  return {};
}

}  // namespace scheduler
}  // namespace quire
