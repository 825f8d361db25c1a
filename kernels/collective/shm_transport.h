#ifndef QUIRE_KERNELS_COLLECTIVE_SHM_TRANSPORT_H_
#define QUIRE_KERNELS_COLLECTIVE_SHM_TRANSPORT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/collective/rendezvous_group.h"
#include "kernels/collective/transport.h"

namespace quire::kernels {

// Connects the ranks through a segment of at most 16 MiB that rank 0 creates in
// /dev/shm, and that is unlinked before this returns. If any rank cannot open
// it, all fail. A killed peer is not detected: waits last until Abort().
absl::StatusOr<std::unique_ptr<Transport>> ConnectShm(RendezvousGroup& group);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_SHM_TRANSPORT_H_
