#ifndef QUIRE_KERNELS_COLLECTIVE_GLOO_TRANSPORT_H_
#define QUIRE_KERNELS_COLLECTIVE_GLOO_TRANSPORT_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/collective/rendezvous_group.h"
#include "kernels/collective/transport.h"

namespace quire::kernels {

// Connects each pair of ranks by one Gloo TCP connection. This rank listens on
// `advertise_host`, which must be local. If any rank fails, all fail.
//
// This makes the process ignore SIGPIPE, which Gloo's writes would raise.
absl::StatusOr<std::unique_ptr<Transport>> ConnectGloo(
    const std::string& advertise_host, RendezvousGroup& group);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_GLOO_TRANSPORT_H_
