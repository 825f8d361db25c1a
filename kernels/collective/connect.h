#ifndef QUIRE_KERNELS_COLLECTIVE_CONNECT_H_
#define QUIRE_KERNELS_COLLECTIVE_CONNECT_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/collective/collective.h"

namespace quire::kernels {

// Runs one round of the rendezvous, an all-gather: sends this rank's bytes and
// returns every rank's, in rank order. It fails if the group loses a rank.
using Rendezvous =
    std::function<absl::StatusOr<std::vector<std::string>>(const std::string&)>;

// kAuto is shared memory if every rank can open rank 0's segment, else Gloo.
enum class CollectiveKind { kAuto, kShm, kGloo };

struct CollectiveOptions {
  CollectiveKind kind = CollectiveKind::kAuto;
  int rank = 0;
  int num_ranks = 1;
  // The name or address at which other ranks reach this one over Gloo.
  std::string advertise_host = "127.0.0.1";
};

// Joins a group of CPU ranks, which must all call this at about the same time.
absl::StatusOr<std::unique_ptr<Collective>> ConnectCpuCollective(
    const CollectiveOptions& options, const Rendezvous& rendezvous);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_CONNECT_H_
