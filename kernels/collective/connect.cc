#include "kernels/collective/connect.h"

#include <utility>

#include "common/log.h"
#include "common/status.h"
#include "kernels/collective/gloo_transport.h"
#include "kernels/collective/host_collective.h"
#include "kernels/collective/rendezvous_group.h"
#include "kernels/collective/shm_transport.h"

namespace quire::kernels {
namespace {

std::string FlagValueOf(CollectiveKind kind) {
  if (kind == CollectiveKind::kAuto) return "auto";
  return kind == CollectiveKind::kShm ? "shm" : "gloo";
}

absl::Status CheckSameKind(CollectiveKind kind, RendezvousGroup& group) {
  QUIRE_ASSIGN_OR_RETURN(const std::vector<std::string> kinds,
                         group.AllGather(FlagValueOf(kind)));
  for (int rank = 1; rank < group.num_ranks(); ++rank) {
    if (kinds[rank] == kinds[0]) continue;
    return FailedPrecondition(
        "--collective must be the same on every rank, but rank 0 has {} and "
        "rank {} has {}",
        kinds[0], rank, kinds[rank]);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Transport>> ConnectTransport(
    const CollectiveOptions& options, RendezvousGroup& group) {
  if (options.kind != CollectiveKind::kGloo) {
    absl::StatusOr<std::unique_ptr<Transport>> shm = ConnectShm(group);
    if (shm.ok() || group.broken()) return shm;
    if (options.kind == CollectiveKind::kShm) {
      return FailedPrecondition("--collective shm: {}",
                                MessageOf(shm.status()));
    }
    if (options.rank == 0) {
      LogInfo("using Gloo, as the ranks cannot share memory ({})",
              MessageOf(shm.status()));
    }
  }
  return ConnectGloo(options.advertise_host, group);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Collective>> ConnectCpuCollective(
    const CollectiveOptions& options, const Rendezvous& rendezvous) {
  if (options.rank < 0 || options.rank >= options.num_ranks) {
    return InvalidArgument("there is no rank {} among {} ranks", options.rank,
                           options.num_ranks);
  }
  if (options.num_ranks == 1) return MakeSoloCollective();

  RendezvousGroup group(options.rank, options.num_ranks, rendezvous);
  QUIRE_RETURN_IF_ERROR(CheckSameKind(options.kind, group));
  QUIRE_ASSIGN_OR_RETURN(std::unique_ptr<Transport> transport,
                         ConnectTransport(options, group));
  return MakeHostCollective(std::move(transport), options.rank,
                            options.num_ranks);
}

}  // namespace quire::kernels
