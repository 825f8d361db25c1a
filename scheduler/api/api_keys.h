#ifndef QUIRE_SCHEDULER_API_API_KEYS_H_
#define QUIRE_SCHEDULER_API_API_KEYS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/client_id.h"

namespace quire::scheduler {

// The API key that clients must send, if the server has one. Immutable; cheap
// to copy.
class ApiKeys {
 public:
  // Requires no key.
  ApiKeys() = default;

  // Takes the key from `key`, from the file `key_file`, or else from
  // QUIRE_API_KEY. See ReadSecret.
  static absl::StatusOr<ApiKeys> Load(const std::string& key,
                                      const std::string& key_file = "");

  bool required() const { return !digest_.empty(); }

  // Returns UNAUTHENTICATED unless `authorization`, the value of that header
  // (empty if absent), is "Bearer KEY". The comparison takes constant time.
  absl::StatusOr<TenantId> Check(std::string_view authorization) const;

 private:
  std::string digest_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_API_KEYS_H_
