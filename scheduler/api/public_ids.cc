#include "scheduler/api/public_ids.h"

#include <unistd.h>

#include "common/status.h"
#include "common/text.h"
#include "scheduler/api/header_text.h"

namespace quire::scheduler {

uint64_t RandomBits() {
  uint64_t bits = 0;
  QUIRE_CHECK(getentropy(&bits, sizeof bits) == 0);
  return bits;
}

std::string RandomId() { return fmt::format("{:016x}", RandomBits()); }

std::string PublicRequestId(std::string_view given) {
  // An id this long fits a proxy's header buffer even if every byte is escaped.
  constexpr size_t kMaxBytes = 512;
  given = Trimmed(given.substr(0, kMaxBytes));
  return given.empty() ? RandomId() : HeaderText(given, kMaxBytes);
}

}  // namespace quire::scheduler
