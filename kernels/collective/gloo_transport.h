#ifndef QUIRE_KERNELS_COLLECTIVE_GLOO_TRANSPORT_H_
#define QUIRE_KERNELS_COLLECTIVE_GLOO_TRANSPORT_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/collective/rendezvous_group.h"
#include "kernels/collective/transport.h"

namespace quire::kernels {

// Joins every two ranks by one of Gloo's TCP connections. This rank listens on
// `advertise_host`, which must be its own. If any rank fails, all do.
//
// It makes the process ignore SIGPIPE, which Gloo's writes would raise.
absl::StatusOr<std::unique_ptr<Transport>> ConnectGloo(
    const std::string& advertise_host, Meeting& meeting);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_GLOO_TRANSPORT_H_
