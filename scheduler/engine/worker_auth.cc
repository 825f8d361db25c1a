#include "scheduler/engine/worker_auth.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "common/crypto/digest.h"
#include "common/crypto/secret.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnixPrefix = "unix:";

// Whether the socket is abstract, and so accepts only this user, or a folder on
// the way to it lets no other user through.
bool IsPrivateSocket(std::string_view address) {
  if (address.starts_with("unix-abstract:")) return true;
  if (!address.starts_with(kUnixPrefix)) return false;
  std::error_code error;
  const fs::path socket =
      fs::absolute(address.substr(kUnixPrefix.size()), error);
  for (fs::path folder = fs::weakly_canonical(socket.parent_path(), error);
       folder.has_relative_path(); folder = folder.parent_path()) {
    struct stat facts {};
    if (stat(folder.c_str(), &facts) == 0 && facts.st_uid == geteuid() &&
        (facts.st_mode & (S_IXGRP | S_IXOTH)) == 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<WorkerAuth> WorkerAuth::Load(const std::string& secret_file,
                                            std::string_view address) {
  QUIRE_ASSIGN_OR_RETURN(const std::string secret,
                         ReadWorkerSecret(secret_file));
  WorkerAuth auth;
  if (!secret.empty()) {
    auth.digest_ = Sha256(secret);
  } else if (!IsPrivateSocket(address)) {
    return FailedPrecondition(
        "anyone who reaches --worker-listen {} could join as a worker: give "
        "the scheduler and its workers one --worker-secret-file (or {}), or "
        "listen on a Unix socket in a folder of mode 700",
        address, kWorkerSecretVariable);
  }
  return auth;
}

absl::Status WorkerAuth::Check(std::string_view shown) const {
  if (digest_.empty() || HasDigest(shown, digest_)) return absl::OkStatus();
  return absl::UnauthenticatedError(fmt::format(
      "the worker has {} secret: give it the scheduler's --worker-secret-file "
      "(or {})",
      shown.empty() ? "no" : "the wrong", kWorkerSecretVariable));
}

}  // namespace quire::scheduler
