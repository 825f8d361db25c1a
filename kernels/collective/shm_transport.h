#ifndef QUIRE_KERNELS_COLLECTIVE_SHM_TRANSPORT_H_
#define QUIRE_KERNELS_COLLECTIVE_SHM_TRANSPORT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/collective/rendezvous_group.h"
#include "kernels/collective/transport.h"

namespace quire::kernels {

// Joins the ranks through a segment of at most 16 MiB that rank 0 makes in
// /dev/shm, and whose name is gone when this returns. If any rank cannot open
// it, all fail. A peer that is killed goes unnoticed: it is waited for until
// Abort().
absl::StatusOr<std::unique_ptr<Transport>> ConnectShm(Meeting& meeting);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_SHM_TRANSPORT_H_
