#ifndef QUIRE_KERNELS_COLLECTIVE_RENDEZVOUS_GROUP_H_
#define QUIRE_KERNELS_COLLECTIVE_RENDEZVOUS_GROUP_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/collective/connect.h"

namespace quire::kernels {

// Runs rounds of a rendezvous in which a rank may send an error instead of
// data, so that all ranks give up together, and for the same reason.
class RendezvousGroup {
 public:
  RendezvousGroup(int rank, int num_ranks, Rendezvous rendezvous)
      : rank_(rank),
        num_ranks_(num_ranks),
        rendezvous_(std::move(rendezvous)) {}

  int rank() const { return rank_; }
  int num_ranks() const { return num_ranks_; }

  // Returns every rank's offer in rank order, or the lowest rank's error.
  absl::StatusOr<std::vector<std::string>> AllGather(
      const absl::StatusOr<std::string>& offer);

  // Returns OK if `outcome` is OK on every rank.
  absl::Status Agree(const absl::Status& outcome);

  // Returns whether the rendezvous itself failed, so that no round can follow.
  bool broken() const { return broken_; }

 private:
  int rank_;
  int num_ranks_;
  Rendezvous rendezvous_;
  bool broken_ = false;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_RENDEZVOUS_GROUP_H_
