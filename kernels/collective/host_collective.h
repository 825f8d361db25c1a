#ifndef QUIRE_KERNELS_COLLECTIVE_HOST_COLLECTIVE_H_
#define QUIRE_KERNELS_COLLECTIVE_HOST_COLLECTIVE_H_

#include <memory>

#include "kernels/collective/collective.h"
#include "kernels/collective/transport.h"

namespace quire::kernels {

// Returns the collective of a group with one rank, on host memory.
std::unique_ptr<Collective> MakeSoloCollective();

// Returns a collective on host memory, which sends data of any size through
// `transport` in chunks that fit a mailbox.
std::unique_ptr<Collective> MakeHostCollective(
    std::unique_ptr<Transport> transport, int rank, int num_ranks);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_HOST_COLLECTIVE_H_
