#ifndef QUIRE_SCHEDULER_ENGINE_WORKER_AUTH_H_
#define QUIRE_SCHEDULER_ENGINE_WORKER_AUTH_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quire::scheduler {

// Decides who may join as a worker, and so read every prompt. Immutable.
class WorkerAuth {
 public:
  // Reads the shared secret. Having none is an error, unless `address` is a
  // Unix socket that only this user can reach. `address` is a
  // ListeningSocket's.
  static absl::StatusOr<WorkerAuth> Load(const std::string& secret_file,
                                         std::string_view address);

  // UNAUTHENTICATED if there is a secret and `shown` is not it. The time it
  // takes tells nothing about the secret.
  absl::Status Check(std::string_view shown) const;

 private:
  std::string digest_;  // Empty for no secret.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_WORKER_AUTH_H_
