#ifndef QUIRE_KERNELS_COLLECTIVE_RENDEZVOUS_GROUP_H_
#define QUIRE_KERNELS_COLLECTIVE_RENDEZVOUS_GROUP_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/collective/connect.h"

namespace quire::kernels {

// Rounds of rendezvous in which a rank may offer an error instead of data, so
// that all ranks give up together, and for the same reason.
class Meeting {
 public:
  Meeting(int rank, int num_ranks, Rendezvous rendezvous)
      : rank_(rank),
        num_ranks_(num_ranks),
        rendezvous_(std::move(rendezvous)) {}

  int rank() const { return rank_; }
  int num_ranks() const { return num_ranks_; }

  // Every rank's offer, in rank order, or the error of the lowest that has one.
  absl::StatusOr<std::vector<std::string>> Share(
      const absl::StatusOr<std::string>& offer);

  // OK if every rank's `outcome` is.
  absl::Status Agree(const absl::Status& outcome);

  // Whether the rendezvous itself failed, which leaves no more rounds.
  bool broken() const { return broken_; }

 private:
  int rank_;
  int num_ranks_;
  Rendezvous rendezvous_;
  bool broken_ = false;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_RENDEZVOUS_GROUP_H_
