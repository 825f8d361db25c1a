#ifndef QUIRE_SCHEDULER_API_API_KEYS_H_
#define QUIRE_SCHEDULER_API_API_KEYS_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/client_id.h"

namespace quire::scheduler {

// The API keys that clients must send, if the server has any. Each key is a
// tenant. Immutable; cheap to copy.
class ApiKeys {
 public:
  // Requires no key.
  ApiKeys() = default;

  // Takes one key from `key`, several from the file `key_file`, or else one
  // from QUIRE_API_KEY, and logs each one's tenant. See ReadSecrets.
  static absl::StatusOr<ApiKeys> Load(const std::string& key,
                                      const std::string& key_file = "");

  bool required() const { return table_ != nullptr; }

  // Returns UNAUTHENTICATED unless `authorization`, the value of that header
  // (empty if absent), is "Bearer KEY", or else `api_key`, the value of HTTP's
  // X-Api-Key, is a key. The tenant depends on the key alone, may be shown to
  // anyone, and is 0 only if no key is required. The time taken reveals nothing
  // about the keys, and does not grow with their number.
  absl::StatusOr<TenantId> Check(std::string_view authorization,
                                 std::string_view api_key = "") const;

 private:
  struct Table;

  std::shared_ptr<const Table> table_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_API_KEYS_H_
